"""Control flow and functions in an emitted model."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tvm_ascend
from tests.small_models import normal, parse
from tests.tvm_ascend.emit.onnx.models import X, assert_same, control_flow, emit, opset, types
from tests.tvm_ascend.frontend.graphs import reference


@pytest.mark.parametrize("version", [13, 21])
def test_control_flow_stays_and_reads_the_simplified_values(version):
    emitted = emit(model := control_flow(version))
    assert types(emitted) == types(model)[1:] and opset(emitted) == min(version, 18)
    for flag in (True, False):
        assert_same(emitted, model, {"x": abs(X), "flag": np.array(flag), "trips": np.array(3)})


def test_float16_reaches_into_control_flow():
    model = parse(
        """g (float[2, 4] x, int64 trips) => (float[2, 4] y) {
            y = Loop (trips, "", x) <body = step (int64 i, bool go, float[2, 4] s)
                => (bool on, float[2, 4] next) { on = Identity (go)  next = MatMul (s, w) }>
        }""",
        w=normal(4, 4),
    )
    emitted = emit(model, "--precision", "fp16")
    assert types(emitted)[:4] == ["Loop", "Cast", "MatMul", "Cast"]
    assert [weight.data_type for weight in emitted.graph.initializer] == [TensorProto.FLOAT16]
    assert_same(emitted, model, {"x": X, "trips": np.array(3)}, 5e-3)


def test_a_subgraph_may_hold_an_unused_node_that_reads_from_outside():
    model = control_flow()
    model.graph.node[2].attribute[0].g.node.append(helper.make_node("Neg", ["d"], ["idle"]))
    assert_same(emit(model), model, {"x": abs(X), "flag": np.array(True), "trips": np.array(1)})


def test_a_subgraph_in_a_function_gets_the_attributes_of_the_call():
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17, "own" : 1]>
        g (float[2, 4] x) => (float[2, 4] y) {
            t, unused = own.Running <slope = 0.5> (x)
            y, rest = own.Running <slope = 0.25> (t)
        }
        <domain: "own", opset_import: ["" : 17, "own" : 1]>
        Running <slope> (x) => (y, z) {
            y, z = Scan (x) <num_scan_inputs = 1, body = b (float[4] r) => (float[4] u, float[4] v)
                { u = LeakyRelu <alpha: float = @slope> (r)  v = own.Twice (r) }>
        }
        <domain: "own", opset_import: ["" : 17]>
        Twice (x) => (y) { y = Add (x, x) }"""
    )
    emitted = emit(model)
    onnx.checker.check_model(emitted, full_check=True)
    assert types(emitted)[:2] == ["Scan", "Scan"]
    np.testing.assert_array_equal(reference(emitted, {"x": X})[0], np.where(X < 0, X / 8, X))


def test_an_initializer_of_a_branch_keeps_apart_from_the_names_outside():
    model = control_flow()
    branch = model.graph.node[2].attribute[1].g
    branch.initializer.append(numpy_helper.from_array(np.float32(7), "twice.1"))
    branch.node[0].input[1] = "twice.1"
    assert_same(emit(model), model, {"x": abs(X), "flag": np.array(False), "trips": np.array(1)})


FRAGILE = "[layer] a = MatMul (x, w)  [floor] b = Max (a, tiny)  [log] c = Log (b)"
AROUND = {
    "If": f"""y = If (flag) <
        then_branch = first () => (float[2, 4] c) {{ {FRAGILE} }},
        else_branch = second () => (float[2, 4] d) {{ d = Neg (x) }}> }}""",
    "Loop": f"""y = Loop (trips, "") <body = step (int64 i, bool go) => (bool on, float[2, 4] c)
        {{ on = Identity (go)  {FRAGILE} }}> }}""",
    "function": f"""y = local.Logs (x, w, tiny) }}
        <domain: "local", opset_import: ["" : 17]> Logs (x, w, tiny) => (c) {{ {FRAGILE} }}""",
}


@pytest.mark.parametrize("around", AROUND)
def test_a_node_in_float32_leaves_the_rest_of_its_subgraph_in_float16(around):
    shape = "N, 2, 4" if around == "Loop" else "2, 4"
    head = f"g (float[2, 4] x, bool flag, int64 trips) => (float[{shape}] y) {{"
    model = parse(f"{head} {AROUND[around]}", 17, w=normal(4, 4), tiny=np.float32(1e-10))
    model.opset_import.append(helper.make_opsetid("local", 1))
    feeds = {"x": X, "flag": np.array(True), "trips": np.array(2)}
    compiled = tvm_ascend.compile(model, precision="fp16")
    compiled.run(feeds)
    kept = [name.rpartition("/")[2] for name in compiled.profile().kept_fp32]
    assert kept == ["floor", "log"] + ["Loop_0"] * (around == "Loop")  # which stacks the results
    emitted = emit(model, "--precision", "fp16")
    weights = {tuple(weight.dims): weight.data_type for weight in emitted.graph.initializer}
    assert weights[4, 4] == TensorProto.FLOAT16 and weights[()] == TensorProto.FLOAT
    assert_same(emitted, model, feeds, 5e-3)
