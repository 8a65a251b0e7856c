"""Which ranges a model is compiled for: those that are given, and sizes that keep changing."""

import numpy as np
import pytest
import tvm
from tvm.contrib import graph_executor

import tvm_ascend
from tests.decoders import llama, step_inputs
from tests.small_models import assert_matches, dense, in_new_process, normal, parse
from tests.tvm_ascend.ranges.chains import chain, image_net
from tvm_ascend import AscendError
from tvm_ascend.model import variants_of
from tvm_ascend.runtime import rooms

pytestmark = pytest.mark.filterwarnings("error")


def rows(count):
    return {"input.1": normal(count, 32)}


def ranges_of(model):
    """For each variant, the least and the most of each range."""
    found = (
        variant.dimensions.dims if variant.dimensions else () for variant in variants_of(model)
    )
    return sorted([dim[1:] for dim in dims] for dims in found)


@pytest.mark.parametrize(
    "options",
    [
        {"dims": {"batch": (2, 9)}},
        {"dims": {"batch": "2~9"}},
        {"dims": {"batch": [np.int64(2), 9]}},
        {"shapes": {"input.1": ("2~9", 32)}},
        {"shapes": {"input.1": ((2, 9), -1)}},
        {"shapes": {"input.1": (-1, 32)}, "dims": {"batch": " 2 ~ 9 "}},
    ],
    ids=str,
)
def test_each_spelling_of_a_range_is_compiled_at_once(options):
    assert ranges_of(tvm_ascend.compile(dense("batch"), **options)) == [[(2, 9)]]


def test_one_size_fixes_a_dimension():
    model = tvm_ascend.compile(dense("batch"), dims={"batch": 3})
    assert model.inputs[0].shape == (3, 32)
    with pytest.raises(AscendError, match=r"\(4, 32\)"):
        model.run(rows(4))


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ({"bach": 1}, "no free dimension 'bach'. Did you mean 'batch'?"),
        ({"batch": (8, 1)}, r"'batch' must be a size .* not \(8, 1\)"),
        ({"batch": "1-8"}, "not '1-8'"),
        ({"batch": 1.5}, "not 1.5"),
        ({"batch": (1, 2**40)}, "up to 2,147,483,647"),
        ([("batch", 1)], "as a dict"),
    ],
)
def test_a_bad_range_is_refused_by_name(dims, message):
    with pytest.raises(AscendError, match=message):
        tvm_ascend.compile(dense("batch"), dims=dims)


def test_a_size_that_keeps_changing_is_widened_by_doubling():
    model, counts = tvm_ascend.compile(dense("batch")), []
    for count in (3, 5, 6, 7, 8, 2, 9, 16, 12, 17):
        assert_matches(model.run(rows(count)), dense("batch"), rows(count))
        counts.append(len(variants_of(model)))
    assert counts == [1, 2, 3, 3, 3, 3, 4, 4, 4, 5]
    assert ranges_of(model) == [[], [], [(1, 8)], [(1, 16)], [(1, 32)]]


def test_several_axes_that_grow_get_no_room_to_spare():
    model = tvm_ascend.compile(parse("g (float[1, d, h, w] x) => (float y) { y = Relu (x) }"))
    for side in (3, 4, 5):
        model.run({"x": normal(1, side, side, side)})
    assert ranges_of(model) == [[], [], [(1, 8)] * 3]


def test_a_size_is_not_widened_where_the_ai_cpu_would_compute_much_padding():
    source = parse("g (double[n, n] x) => (double[n, n] y) { [square] y = MatMul (x, x) }")
    model = tvm_ascend.compile(source)
    with pytest.warns(match="'square': the AI CPU would compute much padding"):
        for side in (10, 20, 520):
            model.run({"x": np.eye(side)})
    assert ranges_of(model) == [[]] * 3


def test_a_host_with_no_memory_for_a_widened_size_compiles_exactly(monkeypatch):
    def allocated(shape, dtype):
        raise MemoryError

    monkeypatch.setattr(rooms, "_allocated", allocated)
    model = tvm_ascend.compile(dense("batch"))
    for count in (3, 5, 6, 7, 20):
        assert_matches(model.run(rows(count)), dense("batch"), rows(count))
    assert ranges_of(model) == [*[[]] * 5, [(1, 8)]]


def test_a_range_for_an_input_whose_value_decides_a_shape_is_idle():
    source = parse("g (int64[n] sizes) => (float y) { y = ConstantOfShape (sizes) }")
    model = tvm_ascend.compile(source, dims={"n": (1, 4)})
    assert model.run({"sizes": np.array([2, 3])})["y"].shape == (2, 3)


def test_a_size_that_is_asked_for_keeps_kernels_of_its_own():
    model = tvm_ascend.compile(dense("batch"))
    for count in (3, 5, 6):
        model.compile_for(rows(count))
    model.profile(shapes={"input.1": (7, 32)})
    assert ranges_of(model) == [[]] * 4


def test_a_model_that_can_compile_serves_a_size_outside_its_range():
    model = tvm_ascend.compile(dense("batch"), dims={"batch": (1, 4)})
    assert_matches(model.run(rows(7)), dense("batch"), rows(7))
    assert ranges_of(model) == [[], [(1, 4)]]


def test_a_graph_that_no_range_serves_says_why_once():
    source = parse(
        "g (float[1, 4, length] x) => (float[1, 4, n] y) { [filter] y = Conv (x, w) }",
        w=normal(4, 4, 3),
    )
    with pytest.warns(match="each shape.*length=3~40.*'filter'.*fixed spatial") as caught:
        model = tvm_ascend.compile(source, dims={"length": (3, 40)})
        for length in (5, 9, 17, 50, 60, 70):
            assert_matches(model.run(inputs := {"x": normal(1, 4, length)}), source, inputs)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("source", "dims", "small", "large"),
    [
        (chain(["dense", "attention"], "whole", 72), {"batch": 8, "length": (1, 600)}, 10, 600),
        (image_net(), {"batch": (1, 256)}, 2, 256),
    ],
    ids=["length", "batch"],
)
def test_the_estimate_follows_the_real_size(source, dims, small, large):
    def estimate(model, size):
        shape = [size if isinstance(n, str) else n for n in ranged.inputs[0].shape]
        return model.profile(shapes={"x": shape}).latency_us

    ranged = tvm_ascend.compile(source, None, "310p3", "fp16", dims=dims)
    exact = tvm_ascend.compile(source, None, "310p3", "fp16")
    assert estimate(ranged, small) < estimate(ranged, large) / 3
    for size in (small, large):
        assert 0.8 < estimate(ranged, size) / estimate(exact, size) < 3
    assert len(variants_of(ranged)) == 1


def test_padding_is_not_taken_for_an_overflow_and_a_value_is():
    source = parse(
        "g (float[n, 32] x) => (float[n, 32] y) { [product] p = MatMul (x, w) y = MatMul (p, w) }",
        w=np.ones((32, 32), "float32"),
    )
    model = tvm_ascend.compile(source, precision="fp16", dims={"n": (1, 50)})
    model.run({"x": normal(3, 32)})
    with pytest.warns(tvm_ascend.OverflowWarning, match="product"):
        model.run({"x": np.full((3, 32), 3e4, "float32")})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    dims = {"batch_size": 1, "sequence_length": (1, 8), "past_sequence_length": (0, 24)}
    path = tmp_path_factory.mktemp("ranged") / "decoder.so"
    tvm_ascend.compile(llama(layers=1), dims=dims).save(path)
    return path


def test_a_saved_model_refuses_a_size_outside_its_range_by_name(path):
    inputs = step_inputs(llama(layers=1), 1, 1, 25)
    with pytest.raises(AscendError, match=r"'past_sequence_length' is 25 in .*outside 0~24"):
        tvm_ascend.load(path).run(inputs)


def test_inputs_that_disagree_are_refused_by_name(path):
    inputs = step_inputs(llama(layers=1), 1, 2, 5)
    with pytest.raises(AscendError, match="'sequence_length' is 1 in input 'position_ids'"):
        tvm_ascend.load(path).run(inputs | {"position_ids": np.array([[5]])})
    with pytest.raises(AscendError, match=r"the graph needs .*sequence_length"):
        tvm_ascend.load(path).run(inputs | {"attention_mask": np.ones((1, 6), "int64")})


def test_a_graph_module_runs_a_saved_range(path):
    source, library = llama(layers=1), tvm.runtime.load_module(str(path))
    executor = graph_executor.GraphModule(library["default"](tvm.cpu()))
    for sizes in ((1, 8, 0), (1, 1, 24)):
        executor.run(**(inputs := step_inputs(source, *sizes)))
        names = [value.name for value in source.graph.output]
        outputs = {name: executor.get_output(name).numpy() for name in names}
        assert_matches(outputs, source, inputs, 1e-4)


def test_a_new_process_runs_a_saved_range_with_no_compiler(path, tmp_path):
    np.savez(tmp_path / "x.npz", **(inputs := step_inputs(llama(layers=1), 1, 3, 11)))
    in_new_process(
        "import numpy as np, tvm_ascend, tvm_ascend.compiler\n"
        "tvm_ascend.compiler.build_variant = None\n"
        f"np.savez('y.npz', **tvm_ascend.load({str(path)!r}).run(dict(np.load('x.npz'))))",
        cwd=tmp_path,
    )
    assert_matches(dict(np.load(tmp_path / "y.npz")), llama(layers=1), inputs, 1e-4)


def test_the_branch_that_is_not_taken_may_be_given_any_size(tmp_path):
    """As the merged decoders of Optimum get an empty cache for their first step."""
    source = parse("""g (float[n, 8] x, float[n, 8] cached, bool[1] uses_cache) => (float[n, 8] y) {
        y = If (uses_cache) <
            then_branch = later () => (float[n, 8] a) { a = Relu (cached) },
            else_branch = first () => (float[n, 8] b) { b = Tanh (x) }>
    }""")
    tvm_ascend.compile(source, dims={"n": (1, 6)}).save(tmp_path / "net.so")
    loaded = tvm_ascend.load(tmp_path / "net.so")
    for x, cached, uses_cache in ((5, 0, False), (99, 3, True)):
        inputs = {
            "x": normal(x, 8),
            "cached": normal(cached, 8),
            "uses_cache": np.array([uses_cache]),
        }
        assert_matches(loaded.run(inputs), source, inputs)
    with pytest.raises(AscendError, match="'n' is 7 in input 'cached'"):
        loaded.run(inputs | {"cached": normal(7, 8)})
