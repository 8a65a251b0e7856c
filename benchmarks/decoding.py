"""Greedy decoding with a KV cache, beside ONNX Runtime on this machine.

    optimum-cli export onnx -m HuggingFaceTB/SmolLM2-135M-Instruct \
        --task text-generation-with-past smollm
    python -m benchmarks.decoding smollm/model.onnx

Each text is generated in a process of its own, so peak memory is its own.
"""

import argparse
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.host_speed import THREADS, alone, ratio
from benchmarks.table import Figure, print_figures

Arrays = dict[str, np.ndarray]

PROMPT = (6403, 1980, 253, 655, 28, 665, 436, 253)  # SmolLM2's "Once upon a time, there was a"
TOKENS = 64
RANGES = {"batch_size": 1, "sequence_length": (1, 64), "past_sequence_length": (0, 512)}
_WARM_UP = 2  # steps, which are not counted


@dataclass(frozen=True)
class Text:
    tokens: list[int]
    step_s: float
    warm_up_s: float  # with reading the model
    peak_bytes: int


def _inputs(tokens: list[int], cached: int, cache: Arrays) -> Arrays:
    return cache | {
        "input_ids": np.array([tokens[cached:]]),
        "attention_mask": np.ones((1, len(tokens)), "int64"),
        "position_ids": np.arange(cached, len(tokens))[None],
    }


def _blank(inputs: Any, length: int) -> Arrays:
    caches = (x for x in inputs if x.name.startswith("past_key_values"))
    return {x.name: np.zeros((1, x.shape[1], length, x.shape[3]), "float32") for x in caches}


def _generated(run: Callable[[Arrays], Arrays], cache: Arrays, start: float) -> Text:
    tokens, cached, times = list(PROMPT), 0, [start]
    for _ in range(TOKENS):
        outputs = run(_inputs(tokens, cached, cache))
        cached = len(tokens)
        tokens.append(int(outputs.pop("logits")[0, -1].argmax()))
        cache = {name.replace("present", "past_key_values"): x for name, x in outputs.items()}
        times.append(time.perf_counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    step_s = statistics.fmean(np.diff(times[_WARM_UP:]))
    return Text(tokens[len(PROMPT) :], step_s, times[_WARM_UP] - start, peak)


def _onnx_runtime(path: Path) -> Text:
    import onnxruntime

    start, options = time.perf_counter(), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    session = onnxruntime.InferenceSession(path, options)
    names = [value.name for value in session.get_outputs()]
    cache = _blank(session.get_inputs(), 0)
    return _generated(lambda x: dict(zip(names, session.run(None, x), strict=True)), cache, start)


def _ours(path: Path, precision: str, dims: Any = None, save_as: Path | None = None) -> Text:
    import tvm_ascend

    start = time.perf_counter()
    if path.suffix == ".so":
        model = tvm_ascend.load(path)
    else:
        model = tvm_ascend.compile(path, precision=precision, dims=dims)
    text = _generated(model.run, _blank(model.inputs, 0), start)
    if save_as is not None:
        model.save(save_as)
    return text


def _step_us(path: Path, soc: str, dims: Any) -> list[float]:
    """The estimates of a step behind a short cache and a long one."""
    import tvm_ascend

    model = tvm_ascend.compile(path, soc=soc, precision="fp16", dims=dims)
    steps = (_inputs([0] * (n + 1), n, _blank(model.inputs, n)) for n in (16, 512))
    shapes = ({name: x.shape for name, x in inputs.items()} for inputs in steps)
    return [model.profile(shapes=each).latency_us for each in shapes]


def wall_times(path: Path) -> Iterator[Figure]:
    size = path.stat().st_size
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "decoder.so")
        for what, *arguments in (
            ("origin, no ranges given", path, "origin"),
            ("fp16, no ranges given", path, "fp16"),
            ("fp16, given ranges", path, "fp16", RANGES, saved),
            ("fp16, saved with them", saved, "fp16"),
        ):
            peer, ours = alone(_onnx_runtime, path), alone(_ours, *arguments)
            is_fp16 = "fp16" in arguments
            equal = sum(np.cumprod(np.equal(ours.tokens, peer.tokens)))
            more = f"; {equal} of {TOKENS} tokens equal; warm-up {ours.warm_up_s:.0f} s"
            yield ratio(
                f"A step: {what}", ours.step_s, peer.step_s, ("≤", 5 if is_fp16 else 8), more
            )
            if is_fp16:
                detail = f"{ours.peak_bytes / 1e6:.0f} MB / {size / 1e6:.0f} MB"
                what = f"Peak memory over the file: {what}"
                yield Figure(what, ours.peak_bytes / size, ("≤", 4), detail=detail)


def estimates(path: Path) -> Iterator[Figure]:
    for soc in ("910b2", "310p3"):
        exact = alone(_step_us, path, soc, None)
        for what, length in (("steps alone", 1), ("prompts too", RANGES["sequence_length"])):
            ranged = alone(_step_us, path, soc, RANGES | {"sequence_length": length})
            for cached, a, b in zip((16, 512), ranged, exact, strict=True):
                detail = f"{a:.0f} µs / {b:.0f} µs"
                yield Figure(f"{soc}, ranges for {what}, {cached} cached", a / b, detail=detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    model = parser.parse_args().model
    holds = print_figures(f"Over ONNX Runtime, {THREADS} threads", wall_times(model))
    print_figures("A step's estimate, over that for its exact sizes", estimates(model))
    raise SystemExit(not holds)
