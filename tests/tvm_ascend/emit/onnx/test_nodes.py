"""An emitted model keeps its values, and the nodes that ATC reads whole."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from relay_passes import Graph
from tests.small_models import normal, parse
from tests.tvm_ascend.emit.onnx.models import (
    THREE,
    TWO,
    X,
    assert_same,
    emit,
    ints,
    opset,
    recurrent,
    texts,
    types,
)
from tests.tvm_ascend.frontend.graphs import reference


@pytest.mark.parametrize("version", [11, 13, 19])
@pytest.mark.parametrize(("old", "new"), [(299, 640), (41, 1), (7, 61)])
def test_a_resize_keeps_its_sizes(old, new, version):
    model = parse(
        f"""g (float[1, 1, 2, {old}] x) => (float[1, 1, 2, {new}] y) {{
            y = Resize <mode = "linear"> (x, {"none, none" if version < 13 else '"", ""'}, sizes)
        }}""",
        version,
        sizes=ints(1, 1, 2, new),
        none=np.zeros(0, "float32"),
    )
    emitted = emit(model)
    assert opset(emitted) == min(version, 18)
    assert_same(emitted, model, {"x": normal(1, 1, 2, old)}, 0)


@pytest.mark.parametrize(
    "call",
    [
        'Resize <mode = "linear"> (x, "", scales)',
        'Resize <mode = "linear", axes = [2, 3], keep_aspect_ratio_policy = "not_larger">'
        ' (x, "", "", sizes)',
    ],
)
def test_a_resize_keeps_scales_that_its_sizes_do_not_imply(call):
    model = parse(
        f"g (float[1, 1, 7, 5] x) => (float[1, 1, h, w] y) {{ y = {call} }}",
        18,
        scales=np.array([1, 1, 1.7, 2.3], "float32"),
        sizes=ints(11, 30),
    )
    assert_same(emit(model), model, {"x": normal(1, 1, 7, 5)}, 0)


def test_a_factor_of_doubles_is_not_rounded_to_an_attribute():
    model = parse(
        "g (double[2, 4] a, double[4, 2] b) => (double[2, 2] y) "
        "{ p = MatMul (a, b)  y = Mul (p, third) }",
        third=np.float64(1 / 3),
    )
    feeds = {"a": X.astype("float64"), "b": X.T.astype("float64")}
    assert_same(emit(model), model, feeds, 1e-15)


@pytest.mark.parametrize("alpha", [1 / 16, 1e-9])
def test_a_batched_product_in_float16_need_not_fit_before_its_factor(alpha):
    a = np.full((2, 3, 4), 200, "float16")
    graph = Graph()
    x = graph.add_input("x", a.shape, "float16")
    graph.set_outputs(graph.add_node("Gemm", [x, x], {"transB": 1, "alpha": alpha}).outputs)
    (y,) = ReferenceEvaluator(graph.to_onnx()).run(None, {"x": a})
    np.testing.assert_allclose(y, np.full((2, 3, 3), 160_000 * alpha), rtol=1e-3)


def test_large_integers_keep_their_last_digit():
    model = parse(
        """g (int64[2] x) => (int64[4] y) { c = Clip (x, low)  y = Pad (c, pads, fill) }""",
        low=np.int64(2**60 + 1),
        fill=np.int64(2**61 + 1),
        pads=ints(1, 1),
    )
    (y,) = reference(emit(model), {"x": ints(0, 2**60 + 3)})
    assert y.tolist() == [2**61 + 1, 2**60 + 1, 2**60 + 3, 2**61 + 1]


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_recurrent_layer_stays_whole_and_what_follows_is_simplified(kind):
    emitted = emit(model := recurrent(kind))
    assert types(emitted) == [kind, "Mul"] and opset(emitted) == 14
    assert texts(emitted)[0] == texts(model)[0]
    assert_same(emitted, model, {"x": normal(3, 2, 4)})


@pytest.mark.parametrize("precision", ["origin", "fp16"])
@pytest.mark.parametrize("version", [11, 21])
def test_sizes_that_depend_on_the_data_pass_through(version, precision):
    model = parse(
        """g (float[1, 6, 4] boxes, float[1, 1, 6] scores) => (float[1, n, 4] y, int64[3, m] at) {
            t = Mul (scores, two)
            s = Mul (t, three)
            picked = NonMaxSuppression (boxes, s, most, overlap)
            index = Gather <axis = 1> (picked, column)
            y = Gather <axis = 1> (boxes, index)
            positive = Relu (y)
            at = NonZero (positive)
        }""",
        version,
        two=TWO,
        three=THREE,
        most=ints(4),
        overlap=np.float32([0.3]),
        column=np.int64(2),
    )
    emitted = emit(model, "--precision", precision)
    assert [kind for kind in types(emitted) if kind != "Cast"] == types(model)[1:]
    assert opset(emitted) == min(version, 18) and emitted.graph.output == model.graph.output
    assert_same(emitted, model, {"boxes": normal(1, 6, 4), "scores": normal(1, 1, 6, seed=1)})


def quantised(version=13):
    rng = np.random.default_rng(0)
    return parse(
        """g (float[1, 3, 6, 6] x) => (float[1, 4, 4, 4] y) {
            q = QuantizeLinear (x, scale, zero)
            d = DequantizeLinear (q, scale, zero)
            w = DequantizeLinear <axis = 0> (steps, scales, zeros)
            b = DequantizeLinear <axis = 0> (sums, bias_scales)
            c = Conv (d, w, b)
            r = Relu (c)
            p = QuantizeLinear (r, scale, zero)
            y = DequantizeLinear (p, scale, zero)
        }""",
        version,
        scale=np.float32(0.05),
        zero=np.uint8(128),
        steps=rng.integers(0, 255, (4, 3, 3, 3), "uint8"),
        scales=np.float32([1, 2, 3, 4]) / 1000,
        zeros=np.uint8([120, 125, 130, 135]),
        sums=np.int32([100, -200, 300, 0]),
        bias_scales=np.float32([1, 2, 3, 4]) / 20000,
    )


@pytest.mark.parametrize("options", [(), ("--precision", "fp16")])
@pytest.mark.parametrize("version", [13, 21])
def test_qdq_pairs_stay_around_their_operators(version, options):
    emitted = emit(model := quantised(version), *options)
    assert types(emitted) == types(model) and opset(emitted) == min(version, 18)
    for optimised in (False, True):
        assert_same(emitted, model, {"x": normal(1, 3, 6, 6)}, 0, optimised)


def four_bits():
    model = parse(
        "g (float[2, 64] x) => (float[2, 64] y) { w = DequantizeLinear (q, s)  y = MatMul (x, w) }",
        21,
        s=np.float32(0.1),
        q=np.random.default_rng(0).integers(-8, 8, (64, 64)).astype(ml_dtypes.int4),
    )
    model.ir_version = 10
    return model


def test_weights_of_four_bits_are_copied_from_external_data(capsys):
    onnx.save(four_bits(), "net.onnx", save_as_external_data=True, location="weights")
    emitted = emit(None)
    assert TensorProto.INT4 in [weight.data_type for weight in emitted.graph.initializer]
    assert "needs opset 21" in capsys.readouterr().err
    assert_same(emitted, four_bits(), {"x": normal(2, 64)}, 0)


@pytest.mark.parametrize("is_declared", [False, True])
def test_the_vendors_operators_keep_their_opset_and_attributes(is_declared):
    model = parse(
        """g (float[1, 3, 4, 4] x, float[1, 18, 4, 4] offsets) => (float[1, 3, 4, 4] y) {
            [quantise] q = AscendQuant <scale = 8.0, offset = -3.0, round_mode = "Round"> (x)
            [conv] c = Conv <pads = [1, 1, 1, 1]> (q, steps, sums)
            [dequantise] d = AscendDequant (c, scales)
            [deform] e = DeformableConv2D <strides = [1, 1], pads = [1, 1, 1, 1]> (d, w, offsets)
            [norm] n = npu.NPURmsNorm <epsilon = 0.5> (e, two)
            [twice] t = Mul (n, two)
            [thrice] y = Mul (t, three)
        }""",
        11,
        steps=np.ones((3, 3, 3, 3), "int8"),
        sums=np.int32([1, 2, 3]),
        scales=np.uint64([2**40 + 1] * 3),
        w=normal(3, 3, 3, 3),
        two=TWO,
        three=THREE,
    )
    model.opset_import.add(domain="npu", version=1)
    kinds = {"q": TensorProto.INT8, "c": TensorProto.INT32} | dict.fromkeys("den", 1)
    for name, kind in kinds.items() if is_declared else ():
        model.graph.value_info.append(helper.make_tensor_value_info(name, kind, (1, 3, 4, 4)))
    emitted = emit(model)
    assert texts(emitted)[:5] == texts(model)[:5]
    assert emitted.opset_import == model.opset_import
    assert types(emitted)[5:] == ["Mul"] * (1 if is_declared else 2)
    weights = {weight.name: weight for weight in emitted.graph.initializer}
    assert all(weights[weight.name] == weight for weight in model.graph.initializer[:4])


def test_an_input_may_decide_a_shape():
    model = parse("g (float[2, 4] x, int64[2] s) => (float[a, b] y) { y = Reshape (x, s) }")
    assert_same(emit(model), model, {"x": X, "s": ints(8, 1)})


def test_nodes_have_the_names_that_keep_dtype_uses():
    model = parse("g (float[2, 4] x) => (float[2, 4] y) { t = LpNormalization (x)  y = Exp (t) }")
    emitted = emit(model, "--precision", "fp16", "--keep-fp32", "Exp_0")
    assert [node.name for node in emitted.graph.node] == ["LpNormalization_0", "Exp_0"]
