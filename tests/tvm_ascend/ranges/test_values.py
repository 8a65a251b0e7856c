"""One compilation for a range gives what one for each exact size does. All padding is poisoned."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tvm_ascend
from tests.decoders import llama, step_inputs
from tests.small_models import assert_matches, normal, parse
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


@pytest.mark.parametrize(
    "body",
    [
        "is_some = Cast <to = 9> (n) y = Cast <to = 7> (is_some)",
        "are_some = Cast <to = 9> (shape) y = Cast <to = 7> (are_some)",
        "m = Mul (n, hundred) wrapped = Cast <to = 2> (m) y = Cast <to = 7> (wrapped)",
        "m = Cast <to = 6> (n) wrapped = Mul (m, large) y = Cast <to = 7> (wrapped)",
        "half = Div (n, two) part = Slice (x, zero, half, one) y = Shape (part)",
        "m = Sub (two, n) y = Div (m, two)",
        "m = Sub (two, n) y = Mod <fmod = 1> (m, two)",
    ],
)
def test_arithmetic_on_a_size_follows_its_dtype(body):
    lists = {"zero": [0], "one": [1], "two": [2], "hundred": [100], "large": np.int32([2**30])}
    model = parse(
        f"g (float[2, n] x) => (int64[k] y) {{ shape = Shape (x) n = Gather (shape, one) {body} }}",
        **{name: np.array(value) for name, value in lists.items()},
    )
    ranged = tvm_ascend.compile(model, dims={"n": (1, 9)})
    for length in (1, 2, 7, 9):
        assert_matches(ranged.run(inputs := {"x": normal(2, length)}), model, inputs, 0)
    only_variant(ranged)


def test_an_integer_product_sums_over_a_range():
    model = parse("g (uint8[3, n] a, int8[n, 5] b) => (int32[3, 5] y) { y = MatMulInteger (a, b) }")
    ranged, random = tvm_ascend.compile(model, dims={"n": (1, 70)}), np.random.default_rng(0)
    for n in (1, 33, 70):
        a, b = random.integers(0, 256, (3, n), "uint8"), random.integers(-99, 99, (n, 5), "int8")
        np.testing.assert_array_equal(ranged.run({"a": a, "b": b})["y"], a.astype(int) @ b)
    only_variant(ranged)


@pytest.mark.parametrize(("soc", "precision"), TARGETS)
def test_a_row_that_is_all_masked_is_known_as_such_beside_padding(soc, precision):
    model = parse(
        """g (float[2, n] x, bool[2, n] is_seen) => (bool[2, 1] y) {
            scores = Where (is_seen, x, never)
            best = ReduceMax <axes = [1]> (scores)
            y = Equal (best, never)
        }""",
        never=np.array(-np.inf, "float32"),
    )
    ranged = tvm_ascend.compile(model, None, soc, precision, dims={"n": (1, 8)})
    inputs = {"x": normal(2, 5), "is_seen": np.arange(10).reshape(2, 5) > 7}
    assert ranged.run(inputs)["y"].tolist() == [[True], [False]]


@pytest.mark.parametrize(("soc", "precision"), TARGETS)
def test_the_standard_attention_is_fused_and_zeroes_its_empty_rows(soc, precision):
    model = parse(
        """g (float[1, n, 32] q, float[1, m, 32] k, bool[n, m] mask) => (float[1, n, 32] y) {
            y = Attention <q_num_heads = 2, kv_num_heads = 2> (q, k, k, mask)
        }""",
        opset=23,
    )
    ranged = tvm_ascend.compile(model, None, soc, precision, dims={"n": (1, 12), "m": (1, 40)})
    for n, m in ((8, 1), (3, 21), (12, 40)):
        mask = (normal(n, m) > -0.5) & (np.arange(n) > 0)[:, None]
        inputs = {"q": normal(1, n, 32), "k": normal(1, m, 32, seed=1), "mask": mask}
        assert_matches(ranged.run(inputs), model, inputs, 1e-4 if precision == "origin" else 1e-2)
    assert "flash_attention" in {kernel.name for kernel in ranged.profile().kernels}


def with_grid(columns, use):
    """Indices for the first `columns` of each row, as PyTorch exports them."""
    return parse(
        f"""g (float[b, n] x) => (float[b, k] y) {{
            shape = Shape (x)
            b = Gather (shape, zero)
            n = Gather (shape, one)
            all = Mul (b, n)
            width = Div (all, b)
            rows = Range (zero, b, one)
            every = Range (zero, width, one)
            {columns}
            column = Unsqueeze (rows, second)
            sums = Add (column, columns)
            grid = Shape (sums)
            i = Expand (column, grid)
            j = Expand (columns, grid)
            i1 = Unsqueeze (i, last)
            j1 = Unsqueeze (j, last)
            indices = Concat <axis = -1> (i1, j1)
            picked = GatherND (x, indices)
            {use}
        }}""",
        **{"zero": np.array(0), "one": np.array(1), "second": np.array([1])},
        **{"last": np.array([-1]), "fixed": np.array([1, 2])},
    )


READ, WRITE = "y = Neg (picked)", "new = Neg (picked) y = ScatterND (x, indices, new)"


@pytest.mark.parametrize("use", [READ, WRITE], ids=["read", "write"])
@pytest.mark.parametrize(
    "columns",
    [
        "columns = Identity (every)",
        "columns = Slice (every, second, last)",
        "columns = Range (one, n, one)",
        "columns = Identity (fixed)",
    ],
)
def test_indices_that_name_a_block_become_slices(columns, use):
    model = with_grid(columns, use)
    ranged = tvm_ascend.compile(model, dims={"b": (1, 3), "n": (3, 20)})
    for shape in ((1, 3), (2, 9), (3, 20)):
        assert_matches(ranged.run(inputs := {"x": normal(*shape)}), model, inputs, 0)
    only_variant(ranged)
    assert "aicpu" not in {kernel.unit for kernel in ranged.profile().kernels}


@pytest.mark.parametrize(
    "columns", ["columns = Slice (every, last, second, , last)", "columns = Mul (every, zero)"]
)
def test_other_indices_are_compiled_for_each_shape(columns):
    model = with_grid(columns, READ)
    with pytest.warns(match="'GatherND_0': It takes only fixed sizes"):
        ranged = tvm_ascend.compile(model, dims={"b": (1, 3), "n": (3, 20)})
    assert_matches(ranged.run(inputs := {"x": normal(2, 9)}), model, inputs, 0)
