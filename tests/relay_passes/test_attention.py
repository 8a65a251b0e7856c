"""Attention in the forms that exporters write ends as one kernel, with ONNX Runtime's values."""

import numpy as np
import pytest

import tvm_ascend
from tests.small_models import assert_matches, normal, parse

CONSTANTS = {
    "split": np.array([2, 10, 4, 8]),
    "joined": np.array([2, 10, 32]),
    "root": np.float32(8**0.5),
    "half": np.float32(8**-0.25),
    "lowest": np.float32(-3.4e38),
    "causal": np.tril(np.ones((10, 10), bool)),
    "w3": normal(32, 96) / 6,
    **{f"w{name}": normal(32, 32, seed=seed) / 6 for seed, name in enumerate("qkv")},
    "bias": normal(32),
}
PROJECTIONS = {
    "separate": "q0 = MatMul (x, wq) q = Add (q0, bias) k = MatMul (x, wk) v = MatMul (x, wv)",
    "one": "qkv = MatMul (x, w3) q, k, v = Split <axis = 2> (qkv)",
}
SCORES = {
    "divided": "s0 = MatMul (qh, kt) s1 = Div (s0, root) s = Add (s1, padding)",
    "scaled first": "q2 = Mul (qh, half) k2 = Mul (kt, half) s = MatMul (q2, k2)",
    "selected": "s0 = MatMul (qh, kt) s1 = Where (causal, s0, lowest) s = Add (padding, s1)",
}


def attention(projections="separate", scores="divided", more_outputs=""):
    body = f"""
        {PROJECTIONS[projections]}
        q4 = Reshape (q, split) k4 = Reshape (k, split) v4 = Reshape (v, split)
        qh = Transpose <perm = [0, 2, 1, 3]> (q4)
        kt = Transpose <perm = [0, 2, 3, 1]> (k4)
        vh = Transpose <perm = [0, 2, 1, 3]> (v4)
        {SCORES[scores]}
        [softmax] p = Softmax <axis = -1> (s)
        o = MatMul (p, vh)
        back = Transpose <perm = [0, 2, 1, 3]> (o)
        y = Reshape (back, joined)"""
    signature = f"(float[2,10,32] x, float[2,1,1,10] padding) => (float[2,10,32] y{more_outputs})"
    return parse(f"attention {signature} {{ {body} }}", **CONSTANTS)


def kernels_of(model, **options):
    padding = np.where(np.arange(10) < 7, 0, -1e9).astype("float32") * np.ones((2, 1, 1, 1), "f")
    inputs = {"x": normal(2, 10, 32, seed=5), "padding": padding}
    compiled = tvm_ascend.compile(model, **options)
    assert_matches(compiled.run(inputs), model, inputs, 1e-2 if options else 1e-5)
    return compiled.profile().kernels


@pytest.mark.parametrize("projections", PROJECTIONS)
@pytest.mark.parametrize("scores", SCORES)
def test_attention_is_one_projection_and_one_kernel(projections, scores):
    kernels = kernels_of(attention(projections, scores))
    on_cube = [kernel for kernel in kernels if kernel.unit != "vector"]
    assert [kernel.unit for kernel in on_cube] == ["cube", "mix"]
    assert "softmax" in on_cube[1].nodes
    assert not any("transpose" in kernel.name for kernel in kernels)


def test_weights_that_are_an_output_too_are_computed():
    kernels = kernels_of(attention(more_outputs=", float[2,4,10,10] p"))
    assert "flash_attention" not in [kernel.name for kernel in kernels]


@pytest.mark.parametrize("soc", ["910b4", "310p3", "310b1", "310", "910a"])
def test_every_chip_fuses_it_in_float16(soc):
    kernels = kernels_of(attention(scores="selected"), soc=soc, precision="fp16")
    assert "flash_attention" in [kernel.name for kernel in kernels]


def launched(model, inputs, soc="310p3", reference=None):
    compiled = tvm_ascend.compile(model, soc=soc, precision="fp16")
    assert_matches(compiled.run(inputs), reference or model, inputs, 1e-2)
    kernels = compiled.profile().kernels
    assert {kernel.unit for kernel in kernels} <= {"cube", "vector", "mix"}
    return [kernel.name for kernel in kernels if kernel.nodes and "trans_data" not in kernel.name]


@pytest.mark.parametrize(("queries", "keys", "size"), [(1, 8192, 64), (256, 256, 512)])
def test_coupled_cores_leave_it_where_separate_products_are_faster(queries, keys, size):
    shapes = {"q": (queries, size), "k": (size, keys), "v": (keys, size)}
    signature = ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())
    body = "s = MatMul (q, k) p = Softmax (s) y = MatMul (p, v)"
    model = parse(f"g ({signature}) => (float[{queries},{size}] y) {{ {body} }}")
    inputs = {name: normal(*shape) / 4 for name, shape in shapes.items()}
    assert "flash_attention" not in launched(model, inputs)


UNPACKING = {
    "split": """q5, k5, v5 = Split <axis = 0> (t)
        q = Squeeze (q5, first) k = Squeeze (k5, first) v = Squeeze (v5, first)""",
    "gather": "q = Gather (t, zero) k = Gather (t, one) v = Gather (t, last)",
}


@pytest.mark.parametrize("soc", ["910b2", "310p3"])
@pytest.mark.parametrize("unpacking", UNPACKING)
@pytest.mark.parametrize(
    ("shape", "order", "in_place"),
    [([2, 10, 3, 4, 8], [2, 0, 3, 1, 4], True), ([2, 10, 4, 3, 8], [3, 0, 2, 1, 4], False)],
)
def test_packed_heads_are_read_in_place_if_they_lie_side_by_side(
    shape, order, in_place, unpacking, soc
):
    model = parse(
        f"""packed (float[2,10,96] x) => (float[2,4,10,8] y) {{
            r = Reshape (x, shape) t = Transpose <perm = {order}> (r) {UNPACKING[unpacking]}
            kt = Transpose <perm = [0, 1, 3, 2]> (k)
            s = MatMul (q, kt) p = Softmax (s) y = MatMul (p, v)
        }}""",
        shape=np.array(shape),
        first=np.array([0]),
        **{name: np.array(index) for name, index in (("zero", 0), ("one", 1), ("last", -1))},
    )
    names = launched(model, {"x": normal(2, 10, 96) / 2}, soc)
    assert "flash_attention" in names
    assert any("transpose" in name for name in names) != in_place


@pytest.mark.parametrize(
    "spreading", ["keep = And (everywhere, seen)", "keep = Expand (seen, square)"]
)
def test_padding_that_is_spread_over_the_queries_stays_one_row(spreading):
    model = parse(
        f"""padded (float[2,1,64,8] q, bool[2,1,1,64] seen) => (float[2,1,64,8] y) {{
            {spreading} bias = Where (keep, zero, lowest) k = Transpose <perm = [0, 1, 3, 2]> (q)
            s0 = MatMul (q, k) s = Add (s0, bias) p = Softmax (s) y = MatMul (p, q)
        }}""",
        everywhere=np.ones((1, 1, 64, 1), bool),
        square=np.array([2, 1, 64, 64]),
        zero=np.float32(0),
        lowest=np.float32(-3.4e38),
    )
    inputs = {"q": normal(2, 1, 64, 8) / 2, "seen": (np.arange(128) % 3 > 0).reshape(2, 1, 1, 64)}
    compiled = tvm_ascend.compile(model, soc="310p3", precision="fp16")
    assert_matches(compiled.run(inputs), model, inputs, 1e-2)
    (selecting,) = [kernel for kernel in compiled.profile().kernels if "where" in kernel.name]
    assert selecting.bytes < 64 * 64


@pytest.mark.parametrize(
    ("masking", "fill", "fused"),
    [
        ("s = Where (keep, s0, fill)", -1e4, True),
        ("drop = Not (keep) s = Where (drop, fill, s0)", -1e9, True),
        ("s1 = Add (s0, padding) s = Where (keep, s1, fill)", -3.4e38, True),
        ("s1 = Where (keep, s0, fill) s = Add (s1, padding)", -1e4, False),
    ],
)
def test_a_replaced_score_does_not_show_in_a_row_that_is_masked_whole(masking, fill, fused):
    model = parse(
        f"""masked (float[5,8] q, float[8,7] k, float[7,8] v, bool[5,7] keep) => (float[5,8] y) {{
            s0 = MatMul (q, k) {masking} p = Softmax (s) y = MatMul (p, v)
        }}""",
        fill=np.float32(fill),
        padding=np.where(np.arange(7) < 2, fill, 0).astype("float32"),
    )
    keep = np.tri(5, 7, -1, bool)
    inputs = {"q": normal(5, 8) * 20, "k": normal(8, 7), "v": normal(7, 8), "keep": keep}
    compiled = tvm_ascend.compile(model)
    assert_matches(compiled.run(inputs), model, inputs, 1e-3)
    assert ("flash_attention" in [kernel.name for kernel in compiled.profile().kernels]) == fused


GROUPED = {
    "spread": np.array([2, 2, 3, 9, 8]),
    "heads": np.array([2, 6, 9, 8]),
    "flat": np.array([12, 9, 8]),
    "turned": np.array([2, 6, 8, 9]),
    "two": np.array([2]),
    "zero": np.float32(0),
    "hidden": np.float32(-np.inf),
}
AS_PYTORCH_WRITES_IT = """
    k5 = Unsqueeze (k, two) ke = Expand (k5, spread) k3 = Reshape (ke, flat)
    v5 = Unsqueeze (v, two) ve = Expand (v5, spread) vh = Reshape (ve, heads)
    kt3 = Transpose <perm = [0, 2, 1]> (k3) kt = Reshape (kt3, turned)
    bias = Where (keep, zero, hidden) s0 = MatMul (q, kt) s = Add (s0, bias)
    p = Softmax (s) bad = IsNaN (p) safe = Where (bad, zero, p) y = MatMul (safe, vh)"""


def grouped(body, outputs="", opset=17):
    inputs = "float[2,6,9,8] q, float[2,2,9,8] k, float[2,2,9,8] v, bool[9,9] keep"
    model = parse(f"g ({inputs}) => (float[2,6,9,8] y{outputs}) {{ {body} }}", opset, **GROUPED)
    q, k, v = (normal(2, heads, 9, 8, seed=seed) for seed, heads in enumerate((6, 2, 2)))
    return model, {"q": q, "k": k, "v": v, "keep": np.tri(9, 9, -1, bool)}


@pytest.mark.parametrize(("precision", "tolerance"), [("origin", 1e-5), ("fp16", 1e-2)])
@pytest.mark.parametrize(
    ("body", "opset"),
    [(AS_PYTORCH_WRITES_IT, 17), ("y = Attention <scale = 1.0> (q, k, v, keep)", 23)],
)
def test_shared_heads_and_a_guard_for_empty_rows_are_in_the_kernel(
    body, opset, precision, tolerance
):
    model, inputs = grouped(body, opset=opset)
    compiled = tvm_ascend.compile(model, precision=precision)
    outputs = compiled.run(inputs)
    assert_matches(outputs, grouped(AS_PYTORCH_WRITES_IT)[0], inputs, tolerance)
    assert not outputs["y"][:, :, 0].any()
    names = [kernel.name for kernel in compiled.profile().kernels if kernel.nodes]
    assert names == ["where", "flash_attention"]


@pytest.mark.parametrize("body", ["(q, k, v)", "<is_causal = 1> (q, k, v)"])
def test_the_attention_operator_without_a_mask_is_one_kernel(body):
    model, inputs = grouped(f"y = Attention {body}", opset=23)
    compiled = tvm_ascend.compile(model)
    assert_matches(compiled.run(inputs), model, inputs)
    assert [kernel.name for kernel in compiled.profile().kernels] == ["flash_attention"]


@pytest.mark.parametrize(
    ("guard", "outputs"),
    [
        ("bad = IsNaN (p)", ", bool[2,6,9,9] bad"),
        ("top = ReduceMax <axes = [0]> (bias) bad = Equal (top, hidden)", ""),
    ],
)
def test_a_guard_that_the_kernel_does_not_have_is_computed(guard, outputs):
    model, inputs = grouped(AS_PYTORCH_WRITES_IT.replace("bad = IsNaN (p)", guard), outputs)
    compiled = tvm_ascend.compile(model)
    assert_matches(compiled.run(inputs), model, inputs)
    assert "flash_attention" not in [kernel.name for kernel in compiled.profile().kernels]


@pytest.mark.parametrize("soc", ["310p3", "310b1"])
@pytest.mark.parametrize(
    ("body", "opset"),
    [(AS_PYTORCH_WRITES_IT, 17), ("y = Attention <scale = 1.0> (q, k, v, keep)", 23)],
)
def test_a_chip_that_saturates_zeroes_empty_rows_after_the_kernel(body, opset, soc):
    model, inputs = grouped(body, opset=opset)
    names = launched(model, inputs, soc, reference=grouped(AS_PYTORCH_WRITES_IT)[0])
    assert "flash_attention" in names


def test_zeroing_empty_rows_does_not_bring_the_transpose_back():
    body = AS_PYTORCH_WRITES_IT.replace("y = MatMul", "o = MatMul")
    body += "back = Transpose <perm = [0, 2, 1, 3]> (o) y = Reshape (back, heads)"
    names = launched(*grouped(body))
    assert "flash_attention" in names
    assert not any("transpose" in name for name in names)


def test_a_sum_of_masks_of_which_one_repeats_itself_is_fused():
    body = "s0 = MatMul (q, k) s1 = Add (s0, same) s = Add (s1, padding) p = Softmax (s)"
    signature = "(float[5,8] q, float[8,7] k, float[7,8] v, float[7] padding) => (float[5,8] y)"
    model = parse(f"g {signature} {{ {body} y = MatMul (p, v) }}", same=np.tile(normal(7), (5, 1)))
    inputs = {"q": normal(5, 8), "k": normal(8, 7), "v": normal(7, 8), "padding": normal(7)}
    assert "flash_attention" in launched(model, inputs)


def test_zeros_that_are_not_whole_rows_are_computed():
    body = AS_PYTORCH_WRITES_IT.replace("bad = IsNaN (p)", "bad = Not (keep)")
    assert "flash_attention" not in launched(*grouped(body))


@pytest.mark.parametrize(("bias", "copies"), [((32,), 0), ((4, 32), 2), ((4, 1, 1), 2)])
def test_transposes_cancel_across_a_product_unless_its_bias_follows_their_axes(bias, copies):
    text = """swapped (float[4,4,32] x) => (float[4,4,32] y) {
        t = Transpose <perm = [1, 0, 2]> (x) p = MatMul (t, w) s = Add (p, b)
        y = Transpose <perm = [1, 0, 2]> (s) }"""
    model, inputs = parse(text, w=CONSTANTS["wq"], b=normal(*bias)), {"x": normal(4, 4, 32)}
    compiled = tvm_ascend.compile(model)
    assert_matches(compiled.run(inputs), model, inputs, 1e-5)
    assert sum("transpose" in kernel.name for kernel in compiled.profile().kernels) == copies
