"""A cache that is fed back is appended to where it lies, and still behaves as a plain array."""

import concurrent.futures

import numpy as np
import onnx
import pytest

import tvm_ascend
from tests.decoders import llama, next_inputs, step_inputs
from tests.small_models import assert_matches, normal, parse
from tvm_ascend.model import variants_of

pytestmark = pytest.mark.filterwarnings("error")

DECODER = llama(layers=1)
PAST = "past_key_values.0.key"
TOLERANCES = {"origin": 1e-4, "fp16": 2e-2}


@pytest.fixture(scope="module", params=TOLERANCES)
def model(request):
    dims = {"batch_size": 2, "sequence_length": (1, 4), "past_sequence_length": (0, 2000)}
    return tvm_ascend.compile(DECODER, precision=request.param, dims=dims)


def step(model, inputs, source=DECODER):
    """The inputs of the next."""
    before = {name: array.copy() for name, array in inputs.items()}
    outputs = model.run(inputs)
    assert_matches(outputs, source, before, TOLERANCES[model.precision])
    for name, array in before.items():
        np.testing.assert_array_equal(inputs[name], array)
    return next_inputs(inputs, outputs)


def under_way(model):
    """The inputs of a step, with a cache that has come to lie in its room."""
    return step(model, step(model, step_inputs(DECODER, 2, 3, 100)))


def test_the_simulator_does_not_copy_a_cache_that_is_fed_back(model):
    first = under_way(model)
    second = step(model, first)
    assert second[PAST].ctypes.data == first[PAST].ctypes.data
    assert second[PAST].shape[2] == 105


@pytest.mark.parametrize(("past", "is_fed_back"), [(3, True), (500, False)])
def test_any_other_cache_comes_out_as_an_array_of_its_own(model, past, is_fed_back):
    inputs = step_inputs(DECODER, 2, 1, past)
    inputs = step(model, step(model, inputs)) if is_fed_back else inputs
    cache = step(model, inputs)[PAST]
    assert cache.flags.c_contiguous and not np.shares_memory(cache, inputs[PAST])


def test_only_a_cache_that_products_read_is_held_in_float16():
    source = parse("""g (float[1, n] x, float[1, 1] new) => (float[1, m] y, int64[1, m] ids) {
        y = Concat <axis = 1> (x, new)
        ids = Cast <to = 7> (y)
    }""")
    inputs = {"x": np.float32([[2049, 30001, 50257]]), "new": np.float32([[4099]])}
    ranged = tvm_ascend.compile(source, precision="fp16", dims={"n": (1, 8)})
    assert_matches(ranged.run(inputs), source, inputs, 0)


def test_the_estimate_of_appending_does_not_grow_with_the_cache(model):
    def appending(past):
        shapes = {name: a.shape for name, a in step_inputs(DECODER, 2, 1, past).items()}
        kernels = model.profile(shapes=shapes).kernels
        return [kernel.time_us for kernel in kernels if kernel.name == "append"]

    assert len(appending(2000)) == 2
    np.testing.assert_allclose(appending(2000), appending(2), rtol=0.3)


def test_two_continuations_of_one_state_stay_apart(model):
    shared = under_way(model)
    left = step(model, shared | {"input_ids": np.array([[1], [2]])})
    kept = left[PAST].copy()
    right = step(model, shared | {"input_ids": np.array([[3], [4]])})
    step(model, right)
    np.testing.assert_array_equal(left[PAST], kept)
    step(model, left)


@pytest.mark.parametrize(
    "change",
    [
        lambda cache: np.multiply(cache, -2, out=cache),
        lambda cache: cache[::-1],  # as a beam search reorders its rows
        lambda cache: cache[:, :, ::-1],
        np.copy,
    ],
    ids=["edited", "reordered", "reversed", "copied"],
)
def test_a_cache_that_its_owner_changed_is_read_as_it_is(model, change):
    inputs = under_way(model)
    step(model, step(model, inputs | {PAST: change(inputs[PAST])}))


def test_a_cache_that_is_cut_short_leaves_the_longer_one_whole(model):
    """As speculative decoding takes tokens back."""
    inputs = under_way(model)
    kept = inputs[PAST].copy()
    shorter = {name: a[:, :, :90] for name, a in inputs.items() if name.startswith("past")}
    step(model, step_inputs(DECODER, 2, 1, 90) | shorter)
    np.testing.assert_array_equal(inputs[PAST], kept)


def test_threads_may_continue_from_one_state(model):
    shared = under_way(model)
    starts = [shared | {"input_ids": np.full((2, 1), token)} for token in range(6)]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda inputs: step(model, step(model, inputs)), starts))


def test_with_no_range_given_a_text_costs_a_compilation_for_each_doubling():
    model, inputs = tvm_ascend.compile(DECODER), step_inputs(DECODER, 1, 60, 0)
    counts = []
    for _ in range(75):
        inputs = step(model, inputs)
        counts.append(len(variants_of(model)))
    assert (counts[0], counts[1], counts[60], counts[-1]) == (1, 2, 2, 3)


def grouped_query_attention():
    """As the model builder of ONNX Runtime GenAI writes it: the lengths come from the mask."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (
            float[batch, length, 64] q, float[batch, length, 32] k, int64[batch, total] mask,
            float[batch, 2, past, 16] past_key, float[batch, 2, past, 16] past_value
        ) => (
            float[batch, length, 64] y,
            float[batch, 2, total, 16] key, float[batch, 2, total, 16] value
        ) <int64[1] second = {1}, int64 one = {1}> {
            counts = ReduceSum <keepdims = 0> (mask, second)
            lasts = Sub (counts, one)
            last_places = Cast <to = 6> (lasts)
            shape = Shape (mask)
            width = Gather (shape, one)
            longest = Cast <to = 6> (width)
            v = Tanh (k)
            y, key, value = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2> (
                q, k, v, past_key, past_value, last_places, longest
            )
        }""")

    def inputs(batch, length, past):
        cache = normal(batch, 2, past, 16, seed=past)
        return {
            "q": normal(batch, length, 64, seed=1),
            "k": normal(batch, length, 32, seed=2),
            "mask": np.ones((batch, past + length), "int64"),
            "past_key": cache,
            "past_value": -cache,
        }

    return model, inputs


def test_group_query_attention_is_served_for_a_range():
    source, inputs = grouped_query_attention()
    dims = {"batch": (1, 2), "length": (1, 9), "past": (0, 40), "total": (1, 49)}
    model = tvm_ascend.compile(source, dims=dims)
    for sizes in ((2, 9, 0), (2, 1, 40), (1, 3, 17)):
        assert_matches(model.run(inputs(*sizes)), source, inputs(*sizes), 1e-4)
    assert len(variants_of(model)) == 1
    assert [kernel.name for kernel in model.profile().kernels].count("append") == 2


def test_rows_of_unequal_lengths_get_a_compilation_of_their_own(tmp_path):
    source, inputs = grouped_query_attention()
    model = tvm_ascend.compile(
        source, dims={"batch": 2, "length": 1, "past": "1~9", "total": "2~10"}
    )
    model.save(tmp_path / "attention.so")
    given = inputs(2, 1, 6)
    given["mask"][1, 4:] = 0
    exact = tvm_ascend.compile(source).run(given)
    np.testing.assert_array_equal(model.run(given)["y"], exact["y"])
    with pytest.raises(tvm_ascend.AscendError, match="does not fill its cache"):
        tvm_ascend.load(tmp_path / "attention.so").run(given)
