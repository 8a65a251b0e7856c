"""The opset that a model is emitted in."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from tests.small_models import normal, parse
from tests.tvm_ascend.emit.onnx.models import TWO, X, assert_same, emit, ints, opset, types
from tests.tvm_ascend.frontend.graphs import reference
from tvm_ascend import es
from tvm_ascend.cli import main


def test_a_graph_file_is_written_in_opset_18():
    builder = es.GraphBuilder("g")
    builder.build({"y": es.Gelu(builder.input("x", (2, 4), "float32"))}).save("net.json")
    with pytest.raises(SystemExit) as stop:
        main(["compile", "net.json", "--emit", "onnx", "-o", "out.onnx"])
    assert stop.value.code == 0 and opset(onnx.load("out.onnx")) == 18
    model = parse("g (float[2, 4] x) => (float[2, 4] y) { y = Gelu (x) }", 20)
    assert_same(onnx.load("out.onnx"), model, {"x": X})


@pytest.mark.parametrize(
    ("version", "mode", "written"),
    [(16, "bicubic", "bicubic"), (20, "linear", "bilinear"), (22, "nearest", "nearest")],
)
def test_grid_sample_is_written_as_atc_knows_it(version, mode, written):
    model = parse(
        f"""g (float[1, 2, 4, 4] x, float[1, 3, 3, 2] grid) => (float[1, 2, 3, 3] y) {{
            y = GridSample <mode = "{mode}"> (x, grid)
        }}""",
        version,
    )
    emitted = emit(model)
    assert opset(emitted) == min(version, 18)
    assert helper.get_node_attr_value(emitted.graph.node[0], "mode").decode() == written
    assert_same(emitted, model, {"x": normal(1, 2, 4, 4), "grid": normal(1, 3, 3, 2)})


@pytest.mark.parametrize("version", [7, 9, 10, 11, 13, 17])
def test_an_old_opset_is_not_raised(version):
    def call(op_type, since, **values):
        if version >= since:
            return f"{op_type} (%s, {', '.join(values)})"
        return f"{op_type} <{', '.join(f'{k} = {v}' for k, v in values.items())}> (%s)"

    model = parse(
        f"""g (float[2, 3, 4] x) => (float[2, 3, 1] y) {{
            mean = ReduceMean <axes = [2]> (x)
            d = Sub (x, mean)
            square = Pow (d, two)
            variance = ReduceMean <axes = [2]> (square)
            guarded = Add (variance, epsilon)
            deviation = Sqrt (guarded)
            n = Div (d, deviation)
            s = Softmax <axis = 1> (n)
            c = {call("Clip", 11, min=0.05, max=0.5) % "s"}
            p = {call("Pad", 11, pads=[0, 0, 1, 0, 0, 2]) % "c"}
            cut = {call("Slice", 10, starts=[1], ends=[4], axes=[2]) % "p"}
            y = {call("ReduceSum", 13, axes=[2]) % "cut"}
        }}""",
        version,
        two=TWO,
        epsilon=np.float32(1e-5),
        min=np.float32(0.05),
        max=np.float32(0.5),
        pads=ints(0, 0, 1, 0, 0, 2),
        starts=ints(1),
        ends=ints(4),
        axes=ints(2),
    )
    emitted = emit(model)
    assert opset(emitted) == version
    assert ("LayerNormalization" in types(emitted)) == (version == 17)
    assert_same(emitted, model, {"x": normal(2, 3, 4)})


def test_what_atc_lacks_is_taken_apart_and_the_rest_is_not():
    model = parse(
        """g (float[2, 4] x) => (float[2, 4] y) {
            n = RMSNormalization (x, gain)
            e = Elu (n)
            y = LpNormalization (e)
        }""",
        23,
        gain=normal(4),
    )
    emitted = emit(model)
    assert opset(emitted) == 18 and "RMSNormalization" not in types(emitted)
    assert types(emitted)[-2:] == ["Elu", "LpNormalization"]
    assert_same(emitted, model, {"x": X})


@pytest.mark.parametrize(
    ("version", "call"),
    [
        (23, "Attention (x, x, x)"),
        (onnx.defs.onnx_opset_version(), "MeanVarianceNormalization (x)"),
    ],
)
def test_an_operator_that_onnx_defines_as_a_function_comes_down_to_opset_18(version, call):
    model = parse(f"g (float[1, 2, 3, 4] x) => (float[1, 2, 3, 4] y) {{ y = {call} }}", version)
    emitted, feeds = emit(model), {"x": normal(1, 2, 3, 4)}
    assert opset(emitted) == 18
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_allclose(reference(emitted, feeds)[0], expected, atol=1e-5)


def test_a_later_opset_is_the_first_that_serves_and_has_its_reason(capsys):
    model = parse(
        'g (float[2, 4] x) => (float[2, 6] y) { [ring] y = Pad <mode = "wrap"> (x, pads) }',
        21,
        pads=ints(0, 1, 0, 1),
    )
    emitted = emit(model)
    assert opset(emitted) == 19 and "needs opset 19, for node 'ring'" in capsys.readouterr().err
    assert_same(emitted, model, {"x": X})
