"""The simulator beside ONNX Runtime, and the compiler beside stock TVM, on this machine.

    python -m benchmarks.host_speed MODELS

Each measurement has a process of its own, so caches are empty and peak memory is its own.
"""

import argparse
import concurrent.futures
import functools
import math
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks.models import MODELS, open_model
from benchmarks.table import Figure, print_figures

THREADS = len(os.sched_getaffinity(0))
_RUNS = 9
_COMPILATIONS = 5


@dataclass(frozen=True)
class Ours:
    compile_s: float
    profile_s: float
    peak_bytes: int
    run_s: float
    one_thread_s: float
    two_threads_s: float
    peer_s: float
    error: float


def _seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def _in_turns(measure: Callable[[Any], float], works: Sequence[Any], count: int) -> list[float]:
    """The median time of each. They take turns, since a shared machine's speed drifts."""
    rounds = [[measure(work) for work in works] for _ in range(count)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _compiled(source: Any, inputs: dict[str, np.ndarray], precision: str) -> tuple[float, Any]:
    import tvm_ascend

    compile_model = tvm_ascend.compile  # imports are not timed, here or for stock TVM
    shapes = {key: value.shape for key, value in inputs.items()}
    return _seconds(lambda: compile_model(source, shapes, precision=precision))


def _our_compiler(folder: Path, name: str) -> float:
    return _compiled(*open_model(folder, name), "fp16")[0]


def _ours(folder: Path, name: str, precision: str, batch: int = 1) -> Ours:
    source, inputs = open_model(folder, name, batch)
    compile_s, model = _compiled(source, inputs, precision)
    profile_s, _ = _seconds(model.profile)

    def run(threads: int) -> list[np.ndarray]:
        os.environ["TVM_NUM_THREADS"] = str(threads)
        return list(model.run(inputs).values())

    outputs = run(THREADS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peer = _onnx_runtime(source, inputs)
    pairs = zip(outputs, peer(), strict=True)
    error = max(np.abs(a - b).max() / np.abs(b).max() for a, b in pairs)
    counts = sorted({1, 2, THREADS} if (name, batch) == ("resnet50", 1) else {THREADS})
    works = [peer, *(functools.partial(run, count) for count in counts)]
    peer_s, *times = _in_turns(lambda work: _seconds(work)[0], works, _RUNS)
    by_threads = dict(zip(counts, times, strict=True))
    runs = (by_threads.get(count, math.nan) for count in (THREADS, 1, 2))
    return Ours(compile_s, profile_s, peak, *runs, peer_s, error)


def _onnx_runtime(source: Any, inputs: dict[str, np.ndarray]) -> Callable[[], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between its runs
    model = source if isinstance(source, Path) else source.SerializeToString()
    return functools.partial(onnxruntime.InferenceSession(model, options).run, None, inputs)


def _stock_tvm(folder: Path, name: str) -> float:
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    path, inputs = open_model(folder, name)

    def build() -> None:
        mod = from_onnx(onnx.load(path), {key: list(x.shape) for key, x in inputs.items()})
        mod = tvm.relax.transform.DecomposeOpsForInference()(mod)
        tvm.relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())

    return _seconds(build)[0]


def alone(measure: Callable[..., Any], *arguments: Any) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def ratio(what: str, a: float, b: float, target: tuple[str, float], more: str = "") -> Figure:
    times = f"{a:.1f} s / {b:.1f} s" if b >= 1 else f"{a * 1e3:.0f} ms / {b * 1e3:.0f} ms"
    return Figure(what, a / b, target, detail=times + more)


def figures(folder: Path) -> Iterator[Figure]:
    ours, ratios = {}, []
    for name in MODELS:
        for precision, bound in (("origin", 8), ("fp16", 5)):
            ours[name] = found = alone(_ours, folder, name, precision)
            what = f"`run` over ONNX Runtime: {name}, {precision}"
            yield ratio(what, found.run_s, found.peer_s, ("≤", bound), f"; error {found.error:.0e}")
        ratios.append(found.run_s / found.peer_s)
    yield Figure("The same in fp16, geometric mean", statistics.geometric_mean(ratios), ("≤", 3))
    resnet = ours["resnet50"]
    threads = (resnet.one_thread_s, resnet.two_threads_s)
    yield ratio("Two threads against one: resnet50", *threads, ("≥", 1.6))
    yield ratio(
        "First `profile` over one `run`: resnet50", resnet.profile_s, resnet.run_s, ("≤", 1)
    )
    for name in MODELS:
        compilers = [functools.partial(c, folder, name) for c in (_our_compiler, _stock_tvm)]
        ours_s, stock_s = _in_turns(alone, compilers, _COMPILATIONS)
        yield ratio(f"`compile` over stock TVM: {name}", ours_s, stock_s, ("≤", 0.5))
    peak, size = ours["vit"].peak_bytes, (folder / "vit.onnx").stat().st_size
    detail = f"{peak / 1e6:.0f} MB / {size / 1e6:.0f} MB"
    yield Figure("Peak memory over the file: vit", peak / size, ("≤", 5), detail=detail)
    for name in ("resnet50", "minilm"):
        ten, single = alone(_ours, folder, name, "fp16", 10), ours[name]
        what = f"Batch 10 over batch 1: {name}"
        yield ratio(f"{what}, `compile`", ten.compile_s, single.compile_s, ("≤", 1.5))
        yield ratio(f"{what}, `run`", ten.run_s, single.run_s, ("≤", 11))


def report(folder: Path) -> bool:
    return print_figures(f"Wall time, {THREADS} threads", figures(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path)
    raise SystemExit(not report(parser.parse_args().models))
