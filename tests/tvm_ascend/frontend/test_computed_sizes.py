"""Sizes that come from the values of inputs, or from the data."""

import numpy as np
import pytest

from tests.small_models import parse
from tests.tvm_ascend.frontend.graphs import build, check, f32, i64, op, rand, runs_on_cube, units
from tvm_ascend import AscendError, compile
from tvm_ascend.frontend import OnnxModel


def test_only_inputs_that_decide_a_shape_are_specialised():
    model = parse(
        """g (float[n, 6] x, int64[1] rows, int64[2] picks, int64[1, 4] mask, float low)
            => (float[a, b] y, float[c, 6] z) {
            own = Shape <start = 1> (x)
            target = Concat <axis = 0> (own, rows)
            shaped = Reshape (x, target)
            picked = Gather (shaped, picks)
            y = Clip (picked, low)
            count = ReduceSum <keepdims = 0> (mask, one)
            z = Slice (x, zero, count)
        }""",
        zero=i64([0]),
        one=i64([1]),
    )
    assert OnnxModel(model).shape_inputs == ("rows",)
    feeds = {"x": rand(0, 4, 6), "rows": i64([4]), "picks": i64([5, -1]), "low": f32(0)}
    check(model, *(feeds | {"mask": i64([mask])} for mask in ([1, 1, 1, 0], [0, 0, 0, 0])))


def test_a_detector_ends_in_suppression_and_arithmetic_on_its_count():
    model = parse(
        """g (float[1, 3, 16, 16] image, float[1] least) => (float[n, 6] found, float[m] best) {
            [head] maps = Conv <strides = [2, 2]> (image, w)
            flat = Reshape (maps, rows)
            squashed = Sigmoid (flat)
            corners, scores = Split <axis = 1> (squashed, parts)
            boxes = Transpose <perm = [0, 2, 1]> (corners)
            [nms] kept = NonMaxSuppression <center_point_box = 1> (boxes, scores, most, iou, least)
            places = Gather <axis = 1> (kept, batch_and_box)
            chosen = GatherND (boxes, places)
            score = GatherND (scores, kept)
            label = Slice (kept, one, two, one)
            real_label = Cast <to = 1> (label)
            count = Shape <end = 1> (kept)
            column = Concat <axis = 0> (count, one)
            score_column = Reshape (score, column)
            found = Concat <axis = 1> (chosen, score_column, real_label)
            k = Min (count, two)
            best, unused = TopK (score, k)
        }""",
        w=rand(1, 7, 3, 2, 2) / 3,
        rows=i64([1, 7, -1]),
        parts=i64([4, 3]),
        most=i64([5]),
        iou=f32([0.4]),
        batch_and_box=i64([0, 2]),
        one=i64([1]),
        two=i64([2]),
    )
    feeds = ({"image": rand(0, 1, 3, 16, 16), "least": f32([least])} for least in (2, 0.9, 0.5))
    compiled = check(model, *feeds)
    assert runs_on_cube(compiled, "head")
    assert units(compiled, "nms") == {"aicpu"}


@pytest.mark.parametrize(
    "amounts",
    [
        "count = Shape <end = 1> (rows)  missing = Sub (three, count)",
        "sums = ReduceSum <keepdims = 0> (rows, zero)  n = Gather (sums, zero)  missing = Neg (n)",
    ],
    ids=["from a size", "from the data"],
)
def test_pads_may_depend_on_the_data_and_turn_out_negative(amounts):
    model = parse(
        f"""g (int64[5, 2] x, bool[5] keep) => (int64[n, 3] y) {{
            rows = Compress <axis = 0> (x, keep)
            {amounts}
            pads = Concat <axis = 0> (zero, one, missing, zero)
            y = Pad (rows, pads, fill)
        }}""",
        zero=i64([0]),
        one=i64([1]),
        three=i64([3]),
        fill=i64(7),
    )
    x = i64([[-2, 1], [1, 2], [1, 3], [1, 4], [1, 5]])
    check(model, *({"x": x, "keep": np.arange(5) < kept} for kept in (1, 3, 5)))


def test_two_counts_that_depend_on_the_data_are_compared_at_run_time():
    model = parse(
        """g (float[4] a, float[4] b) => (int64[1, n] y) {
            p = NonZero (a)
            q = NonZero (b)
            [sum] y = Add (p, q)
        }"""
    )
    compiled = check(model, {"a": f32([1, 0, np.nan, 0]), "b": f32([0, 2, 0, 3])})
    with pytest.raises(AscendError, match="'sum'"), pytest.warns(match="each size that its data"):
        compiled.run({"a": f32([1, 0, 1, 1]), "b": f32([0, 2, 0, 3])})


def test_a_decoder_step_takes_a_cache_of_any_length():
    model = parse(
        """g (float[1, 1, 16] x, float[1, 2, t, 8] past)
            => (float[1, 2, 1, 8] y, float[1, 2, u, 8] cache) {
            [project] p = MatMul (x, w)
            q = Reshape (p, heads)
            cache = Concat <axis = 2> (past, q)
            shape = Shape (cache)
            length = Gather (shape, two)
            steps = Range (zero, length, one)
            bias = Cast <to = 1> (steps)
            keys = Transpose <perm = [0, 1, 3, 2]> (cache)
            [attend] scores = MatMul (q, keys)
            biased = Add (scores, bias)
            shares = Softmax (biased)
            y = MatMul (shares, cache)
        }""",
        w=rand(1, 16, 16) / 4,
        heads=i64([1, 2, 1, 8]),
        zero=i64(0),
        one=i64(1),
        two=i64(2),
    )
    compiled = check(
        model, *({"x": rand(0, 1, 1, 16), "past": rand(2, 1, 2, t, 8)} for t in (0, 3))
    )
    assert runs_on_cube(compiled, "attend")


@pytest.mark.parametrize(
    ("call", "indices", "cause"),
    [
        ("GatherND (x, i)", [[0, 3]], "out of range"),
        ("GatherElements (x, i)", [[-3, 0]], "out of range"),
        ("ScatterND (x, i, one)", [[2, 0]], "out of range"),
        ("Div (x, i)", [[0]], "divided by zero"),
    ],
)
def test_a_bad_value_at_run_time_is_an_error(call, indices, cause):
    model = parse(f"g (int64[2, 3] x, int64[1, n] i) => (int64[] y) {{ y = {call} }}", one=i64([1]))
    with pytest.raises(AscendError, match=cause):
        compile(model).run({"x": np.ones((2, 3), "int64"), "i": i64(indices)})


def test_attention_on_keys_that_the_data_selects_is_not_fused():
    nodes = [
        op("Compress", "x keep", "values", axis=0),
        op("Transpose", "values", "keys"),
        op("MatMul", "x keys", "s"),
        op("Softmax", "s", "p"),
        op("MatMul", "p values", "y"),
    ]
    feeds = {"x": rand(0, 3, 16), "keep": np.array([True, False, True])}
    check(*build(nodes, feeds, {}))


def test_reductions_over_a_selection_of_nothing_give_their_neutral_values():
    nodes = [
        op("Compress", "x keep", "rows", axis=0),
        op("ReduceMax", "rows", "most", axes=[0]),
        op("ReduceProd", "rows", "product", axes=[0]),
        op("Transpose", "rows", "columns"),
        op("MatMul", "columns rows", "sums"),
    ]
    feeds = {"x": rand(0, 3, 2), "keep": np.ones(3, bool)}
    check(*build(nodes, feeds, {}, "most product sums"), feeds | {"keep": np.zeros(3, bool)})


def test_selected_rows_are_dequantised_each_by_its_own_scale():
    nodes = [
        op("Compress", "x keep", "rows", axis=0),
        op("DequantizeLinear", "rows scales zeros", "a", axis=0),
        op("DequantizeLinear", "w scale", "b"),
        op("MatMul", "a b", "y"),
    ]
    steps = np.arange(6, dtype="int8").reshape(3, 2)
    constants = {"scales": f32([1, 2, 4]), "zeros": steps[:, 1], "w": steps.T, "scale": f32(0.5)}
    check(*build(nodes, {"x": steps, "keep": np.ones(3, bool)}, constants))


@pytest.mark.parametrize(
    "node",
    [op("Gemm", "rows w c", "y", alpha=0.5), op("MatMul", "w rows", "y")],
    ids=["bias", "sum"],
)
def test_a_product_checks_the_selected_rows_against_the_size_that_they_meet(node):
    feeds = {"x": rand(0, 4, 3), "keep": np.arange(4) > 0}
    nodes = [op("Compress", "x keep", "rows", axis=0), node]
    compiled = check(*build(nodes, feeds, {"w": rand(1, 3, 3), "c": rand(2, 3, 3)}))
    with pytest.raises(AscendError, match=r"(?s)(Gemm|MatMul)_0.*these sizes: 'rows' \(4, 3"):
        compiled.run(feeds | {"keep": np.ones(4, bool)})


def test_a_same_conv_transpose_takes_a_selected_length():
    nodes = [
        op("Compress", "x keep", "frames", axis=2),
        op("ConvTranspose", "frames w", "y", strides=[2], auto_pad="SAME_UPPER"),
    ]
    check(*build(nodes, {"x": rand(0, 1, 2, 5), "keep": np.arange(5) > 1}, {"w": rand(1, 2, 3, 3)}))
