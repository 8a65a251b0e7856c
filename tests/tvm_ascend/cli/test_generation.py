import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import tvm_ascend
from tests.decoders import llama
from tests.small_models import normal, parse

TOKENS = "--prompt-tokens 8 --new-tokens 5"


@pytest.fixture
def profile(command):
    def run(model, line):
        onnx.save(model, "m.onnx")
        return command(f"profile m.onnx {line}")

    return run


def document(outcome):
    status, printed, errors = outcome
    assert status == 0, errors
    return json.loads(printed)


def shapes(past, added):
    cache = (1, 2, past, 16)
    return {
        "input_ids": (1, added),
        "position_ids": (1, added),
        "attention_mask": (1, past + added),
        "past_key_values.0.key": cache,
        "past_key_values.0.value": cache,
    }


def merged():
    """As Whisper's decoder: with a switch, and with a cache of the encoder's keys."""
    graph = """net (
        int64[batch, length] input_ids,
        float[batch, frames, 16] encoder_hidden_states,
        float[batch, past, 16] "past.0.decoder",
        float[batch, frames, 16] "past.0.encoder",
        bool[1] use_cache_branch
    ) => (float[batch, length, frames] y, float[batch, total, 16] present) {
        x = Gather (table, input_ids)
        y, present = If (use_cache_branch) <
            then_branch = later () => (float[] a, float[] b) {
                b = Concat <axis = 1> ("past.0.decoder", x)
                turned = Transpose <perm = [0, 2, 1]> ("past.0.encoder")
                [from_cache] a = MatMul (x, turned)
            },
            else_branch = first () => (float[] c, float[] d) {
                d = Relu (x)
                keys = Transpose <perm = [0, 2, 1]> (encoder_hidden_states)
                [from_encoder] c = MatMul (x, keys)
            }>
    }"""
    return parse(graph, table=normal(32, 16))


def test_the_figures_are_those_of_the_prompt_and_of_every_step(profile):
    found = document(profile(llama(1), f"{TOKENS} --precision fp16 --json"))
    prompt = tvm_ascend.compile(llama(1), shapes(0, 8), precision="fp16").profile()
    dims = {"batch_size": 1, "sequence_length": 1, "past_sequence_length": (8, 12)}
    model = tvm_ascend.compile(llama(1), precision="fp16", dims=dims)
    steps = [model.profile(shapes=shapes(past, 1)) for past in range(8, 13)]
    generation = found["generation"]
    assert generation["first_token"]["latency_us"] == prompt.latency_us
    assert generation["first_token"]["range_us"] == list(prompt.range_us)
    assert generation["tokens_per_second"] == pytest.approx(5e6 / sum(s.latency_us for s in steps))
    assert generation["tokens_per_second_range"] == pytest.approx(
        [5e6 / sum(step.range_us[end] for step in steps) for end in (1, 0)]
    )
    assert found["latency_us"] == steps[-1].latency_us
    # Keys and values, of 2 heads of 16 for 13 tokens, in float16.
    assert generation["cache_bytes"] == 2 * 2 * 16 * 13 * 2
    assert generation["cache_in_place"]


@pytest.mark.parametrize("batch", ["--dim batch_size=3", "--shape input_ids:3,-1"])
def test_a_batch_counts_in_the_tokens_and_in_the_cache(profile, batch):
    line = f"--prompt-tokens 4 --new-tokens 1 {batch} --json"
    found = document(profile(llama(1), line))["generation"]
    assert found["tokens_per_second"] == pytest.approx(3e6 / found["steps"][0]["latency_us"])
    assert found["cache_bytes"] == 3 * 2 * 2 * 16 * 5 * 4


def test_it_calls_the_figures_estimates(profile):
    status, printed, errors = profile(llama(1), "--prompt-tokens 8 --new-tokens 401 --html p.html")
    assert (status, errors) == (0, "")
    for text in (printed, Path("p.html").read_text(encoding="utf-8")):
        assert "Estimated time to the first token" in text and "Estimated tokens a second" in text
        assert "with 8, 108, 208, 308, 408 tokens in the cache" in text
        assert "KV cache for 409 tokens: 102 KiB in float32, appended in place" in text


def test_a_switch_is_set_and_the_encoders_cache_counts(profile):
    status, _, errors = profile(merged(), TOKENS)
    assert status == 2 and errors.endswith("Give --dim frames=SIZE\n")
    found = document(profile(merged(), f"{TOKENS} --dim frames=20 --json"))
    nodes = {node for kernel in found["kernels"] for node in kernel["nodes"]}
    assert "from_cache" in nodes and "from_encoder" not in nodes
    assert found["generation"]["cache_bytes"] == (13 + 20) * 16 * 4


def test_without_a_range_it_takes_the_first_and_the_last_step(profile):
    graph = """net (float[1, length, 16] x, float[1, past, 16] cache)
        => (float[1, total, 16] y, float[1, total, 16] present) {
        present = Concat <axis = 1> (cache, x)
        y = RandomNormalLike (present)
    }"""
    found = document(outcome := profile(parse(graph), f"{TOKENS} --json"))["generation"]
    assert "compiled for each shape" in outcome[2]
    assert [step["cached_tokens"] for step in found["steps"]] == [8, 12]
    assert found["step_us"] == pytest.approx(np.mean([s["latency_us"] for s in found["steps"]]))
    assert not found["cache_in_place"]


def test_a_saved_model_serves_the_sizes_of_its_ranges(command):
    dims = {"batch_size": 1, "sequence_length": (1, 8), "past_sequence_length": (0, 16)}
    (model := tvm_ascend.compile(llama(1), dims=dims)).save("m.so")
    found = document(command(f"profile m.so {TOKENS} --json"))["generation"]
    assert found["first_token"]["latency_us"] == model.profile(shapes=shapes(0, 8)).latency_us
    status, _, errors = command("profile m.so --prompt-tokens 8 --new-tokens 50")
    assert status == 2 and "does not serve these sizes" in errors


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--prompt-tokens 0 --new-tokens 1", "--prompt-tokens"),
        ("--prompt-tokens 1 --new-tokens 99999999999", "--new-tokens"),
        ("--prompt-tokens 8", "Give both"),
        ("--new-tokens 8", "Give both"),
        (f"{TOKENS} --soc all", "one chip at a time"),
        (f"{TOKENS} --inputs x.npz", "Drop --inputs"),
        (f"{TOKENS} --dim sequence_length=4", "Drop --dim sequence_length"),
        (f"{TOKENS} --dim batch_size=1~4", "one size, not a range"),
        (f"{TOKENS} --dim batch_size=0", "The batch needs one size"),
        ("--prompt-tokens 1 --new-tokens 1000000 --dim batch_size=4096", "The KV cache needs"),
    ],
)
def test_bad_options_are_refused(profile, line, message):
    status, _, errors = profile(llama(1), line)
    assert status == 2 and message in errors


def test_a_model_without_a_cache_is_refused(command):
    status, _, errors = command(f"profile net.onnx {TOKENS}")
    assert status == 2 and "the model has none" in errors


def test_a_range_is_estimated_at_its_largest_size_without_advice(profile):
    model = parse("net (float[n, 32] x) => (float[n, 32] y) { y = Relu (x) }")
    found = document(profile(model, "--dim n=1~64 --json"))
    assert "the estimate is for the largest" in found["caveat"]
    assert not found["advice"] and "range of sizes" in found["advice_note"]
    assert document(profile(model, "--dim n=64 --json"))["caveat"] == ""


def test_a_model_in_stages_gets_no_advice(profile):
    graph = """net (float[64] x) => (float[1, n, 32] y) {
        found = NonZero (x)
        rows = Gather (table, found)
        y = MatMul (rows, w)
    }"""
    found = document(profile(parse(graph, table=normal(64, 32), w=normal(32, 32)), "--json"))
    assert not found["advice"] and "the data decides" in found["advice_note"]
