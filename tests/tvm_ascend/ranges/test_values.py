"""One compilation for a range gives what one for each exact size does. All padding is poisoned."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tvm_ascend
from tests.decoders import llama, step_inputs
from tests.small_models import assert_matches, normal
from tests.tvm_ascend.ranges.chains import ENDS, STEPS, chain, image_net
from tvm_ascend.runtime.timing import check_kernel

# No test here may fall back to exact shapes, or take padding for an overflow.
pytestmark = pytest.mark.filterwarnings("error")

TARGETS = [("910b2", "origin"), ("910b2", "fp16"), ("310p3", "fp16"), ("310b1", "fp16")]


def assert_as_exact(ranged, model, inputs, soc, precision):
    exact = tvm_ascend.compile(model, {n: a.shape for n, a in inputs.items()}, soc, precision)
    found = ranged.run(inputs)
    for name, expected in exact.run(inputs).items():
        scale = max(np.abs(expected).max(initial=0), 1) * (1e-4 if precision == "origin" else 2e-2)
        np.testing.assert_allclose(found[name], expected, rtol=0, atol=scale, strict=True)
    assert_no_race(ranged)


def assert_no_race(model):
    """The compiler checks a kernel at its largest sizes. These are the last run's."""
    profile = model.profile()
    for image in {record.image for record in profile.launches.records} - {None}:
        check_kernel(image, profile.chip)


def saved(model, folder):
    """It cannot compile, so it is the ranged program that answers."""
    model.save(folder / "ranged.so")
    return tvm_ascend.load(folder / "ranged.so")


def only_variant(model):
    (variant,) = model._variants.all()
    assert variant.dimensions is not None


@st.composite
def ranges(draw, most):
    """A range, and its two edges with a size between."""
    high = draw(st.sampled_from(most))
    low = draw(st.sampled_from([1, 1, max(high // 3, 1)]))
    return (low, high), [low, draw(st.integers(low, high)), high]


@settings(max_examples=24)
@given(
    steps=st.lists(st.sampled_from(sorted(STEPS)), min_size=1, max_size=3),
    end=st.sampled_from(sorted(ENDS)),
    width=st.sampled_from([6, 32, 72]),
    batches=ranges([1, 2, 5]),
    lengths=ranges([2, 17, 64, 150, 600]),
    target=st.sampled_from(TARGETS),
    turn=st.integers(0, 2),
)
def test_any_chain_at_the_edges_and_between(steps, end, width, batches, lengths, target, turn):
    model = chain(steps, end, width)
    dims = {"batch": batches[0], "length": lengths[0]}
    ranged = tvm_ascend.compile(model, None, *target, dims=dims)
    for at, length in enumerate(lengths[1]):
        x = normal(batches[1][(at + turn) % 3], length, width, seed=at) / 2
        assert_as_exact(ranged, model, {"x": x}, *target)
    only_variant(ranged)


@pytest.mark.parametrize(("step", "end"), list(zip(STEPS, [*ENDS] * len(STEPS), strict=False)))
def test_each_step_gives_onnx_runtimes_values(step, end):
    model = chain([step], end, 16)
    ranged = tvm_ascend.compile(model, dims={"batch": (1, 3), "length": (1, 40)})
    for batch, length in ((1, 1), (2, 19), (3, 40)):
        inputs = {"x": normal(batch, length, 16)}
        assert_matches(ranged.run(inputs), model, inputs, 1e-4)
    only_variant(ranged)


@pytest.mark.parametrize(("soc", "precision"), TARGETS)
def test_a_decoder_at_each_corner_of_its_ranges(soc, precision, tmp_path):
    model = llama(layers=1)
    dims = {"batch_size": (1, 2), "sequence_length": (1, 40), "past_sequence_length": (0, 560)}
    ranged = saved(tvm_ascend.compile(model, None, soc, precision, dims=dims), tmp_path)
    for sizes in ((1, 1, 0), (2, 40, 560), (1, 1, 560), (2, 40, 0), (2, 17, 255)):
        inputs = step_inputs(model, *sizes)
        assert_matches(ranged.run(inputs), model, inputs, 1e-4 if precision == "origin" else 2e-2)
        assert_no_race(ranged)
    names = [kernel.name for kernel in ranged.profile().kernels]
    assert (names.count("flash_attention"), names.count("append")) == (1, 2)
    assert "aicpu" not in {kernel.unit for kernel in ranged.profile().kernels}


@pytest.mark.parametrize(("soc", "precision"), TARGETS)
def test_a_range_of_batches_through_the_kernels_for_maps(soc, precision):
    model = image_net()
    ranged = tvm_ascend.compile(model, {"x": ("1~9", 3, 20, 20)}, soc, precision)
    for batch in (1, 4, 9):
        inputs = {"x": normal(batch, 3, 20, 20)}
        assert_matches(ranged.run(inputs), model, inputs, 1e-4 if precision == "origin" else 1e-2)
        assert_no_race(ranged)
    only_variant(ranged)
    assert "aicpu" not in {kernel.unit for kernel in ranged.profile().kernels}


def test_a_size_of_zero_launches_nothing_and_gives_empty_outputs():
    model = chain(["dense", "norm"], "pooled", 16)
    ranged = tvm_ascend.compile(model, dims={"batch": (0, 2), "length": (0, 8)})
    assert ranged.run({"x": normal(0, 5, 16)})["y"].shape == (0, 16)
    assert {kernel.name for kernel in ranged.profile().kernels} <= {"less"}
    np.testing.assert_array_equal(ranged.run({"x": normal(2, 0, 16)})["y"], np.zeros((2, 16)))
    only_variant(ranged)
