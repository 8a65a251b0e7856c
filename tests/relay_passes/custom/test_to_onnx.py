import numpy as np
import pytest
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.prototype import get_op
from relay_passes import Graph
from relay_passes.pipeline import GraphPasses, PassOptions
from tests.relay_passes.custom.models import layer, values
from tests.relay_passes.modules import assert_close, const, module, rand, run
from tvm_ascend.frontend import from_onnx

op, nn = relax.op, relax.op.nn
X = rand(0, 2, 4, 4, 4)
ROW, MATRIX = const(rand(1, 4)), const(rand(2, 4, 4))


def test_operators_that_the_standard_spells_otherwise_keep_their_values():
    def body(x):
        whole = (x * const(9)).astype("int32")
        resize = {"sizes": (2, 4, 8, 8), "mode": "linear"}
        return (
            get_op("Gemm")(x, MATRIX, ROW, alpha=0.5, beta=2.0, transA=1, transB=1),
            get_op("AddLayerNorm")(x, op.square(x), ROW, ROW),
            get_op("Resize")(x, **resize),
            nn.conv2d(x, const(rand(3, 2, 2, 4, 3)), data_layout="NHWC", kernel_layout="HWIO"),
            nn.batch_norm(x, ROW, ROW, ROW, const([1, 2, 3, 4]), 1, training=False)[0],
            nn.rms_norm(x, ROW),
            nn.group_norm(x, ROW, ROW, 2, 1, [2, 3]),
            nn.prelu(nn.silu(nn.softplus(x, 2.0, 1.0) - op.trunc(x)), ROW),
            nn.pad(op.clip(x, -0.5, 1), [0, 0, 0, 0, 1, 0, 0, 2], pad_value=3.0),
            op.variance(op.rsqrt(op.abs(x)), [1, 3]),
            op.floor_divide(whole, const(-4, "int32")) + op.floor_mod(whole, const(5, "int32")),
            op.logical_xor(op.isfinite(op.log(x)), op.not_equal(op.flip(whole, 1), whole)),
            op.tile(op.split(x, [1], 2)[1], [1, 2, 1, 1]),
        )

    mod = module(body, X)
    found = values(Graph.from_module(mod), {"x0": X})
    for actual, expected in zip(found, run(mod, X), strict=True):
        assert actual.dtype == expected.dtype
        assert_close(actual.astype("float64"), expected.astype("float64"))


@pytest.mark.parametrize("precision", ["origin", "fp16"])
def test_the_users_names_are_kept(precision):
    mod = GraphPasses(PassOptions(precision))(from_onnx(layer()))
    model = Graph.from_module(mod).to_onnx().graph
    assert [value.name for value in (*model.input, *model.output)] == ["x", "y"]
    named = {node.name: node.op_type for node in model.node if node.op_type != "Cast"}
    assert named == {"product": "Gemm", "root": "Sqrt"}
    assert "q" in {name for node in model.node for name in node.output}


def test_a_convolution_takes_its_bias_back():
    def body(x):
        weights, bias = const(rand(1, 4, 4, 1, 1)), rand(2, 4, 1, 1)
        return nn.conv2d_transpose(nn.conv2d(x, weights) + ROW, weights) + const(bias)

    graph = Graph.from_module(mod := module(body, X))
    assert [node.op_type for node in graph.to_onnx().graph.node] == ["Conv", "Add", "ConvTranspose"]
    assert_close(values(graph, {"x0": X}), [run(mod, X)])


def test_outputs_may_be_inputs_constants_and_one_another():
    graph = Graph.from_module(module(lambda x: (x, y := op.exp(x), y, ROW), X))
    assert_close(values(graph, {"x0": X}), [X, np.exp(X), np.exp(X), rand(1, 4)])


def test_a_node_with_no_standard_form_is_named():
    graph = Graph.from_module(module(lambda x: op.outer(ROW, op.flatten(x)), X))
    with pytest.raises(AscendError, match=r"no standard ONNX form for node .*outer"):
        graph.to_onnx()
