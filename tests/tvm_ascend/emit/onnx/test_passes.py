"""What custom passes do to an emitted model."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from relay_passes import Stage, custom_pass
from tests.small_models import normal, parse
from tests.tvm_ascend.emit.onnx.models import (
    THREE,
    TWO,
    X,
    assert_same,
    control_flow,
    emit,
    opset,
    recurrent,
    status_of,
    types,
)
from tests.tvm_ascend.frontend.graphs import reference


def add_abs_before_sqrt(stage=Stage.AFTER_BUILTIN_FUSION):
    @custom_pass("AbsBeforeSqrt", stage=stage)
    def abs_before_sqrt(graph, context):
        for node in graph.nodes("Sqrt", subgraphs=True):
            graph.set_input(node, 0, graph.add_node("Abs", [node.inputs[0]]).outputs[0])


@pytest.mark.parametrize("stage", Stage)
def test_a_pass_changes_the_bodies_of_control_flow(stage):
    add_abs_before_sqrt(stage)
    emitted = emit(control_flow())
    onnx.checker.check_model(emitted, full_check=True)
    assert types(emitted).count("Abs") == 2 and {"If", "Loop"} < set(types(emitted))
    expected = np.sqrt(abs(6 * X))
    for _ in range(3):
        expected = np.sqrt(abs(expected)) + 6 * X
    y, _ = reference(emitted, {"x": X, "flag": np.array(True), "trips": np.array(3)})
    np.testing.assert_allclose(y, expected, atol=1e-5)


def test_a_pass_changes_the_nodes_behind_sizes_that_depend_on_the_data():
    add_abs_before_sqrt()
    model = parse(
        "g (float[8] x, bool[8] m) => (float[n] y) { kept = Compress (x, m)  y = Sqrt (kept) }"
    )
    x, mask = X.ravel(), np.arange(8) > 2
    np.testing.assert_allclose(
        reference(emit(model), {"x": x, "m": mask})[0], np.sqrt(abs(x[mask]))
    )


def test_a_pass_that_changes_a_step_of_a_node_gets_it_taken_apart():
    @custom_pass("ReluForTanh")
    def relu_for_tanh(graph, context):
        for node in graph.nodes("Tanh", subgraphs=True):
            graph.replace_uses(node.outputs[0], graph.add_node("Relu", node.inputs).outputs[0])

    emitted, model = emit(recurrent("RNN")), recurrent("RNN")
    model.graph.node[0].attribute.append(helper.make_attribute("activations", ["Relu"]))
    assert_same(emitted, model, {"x": normal(3, 2, 4)})


def test_an_edit_that_onnx_cannot_hold_is_refused_and_not_lost(capsys):
    @custom_pass("NoTanh")
    def no_tanh(graph, context):
        for node in graph.nodes("Tanh", subgraphs=True):
            graph.replace_uses(node.outputs[0], node.inputs[0])

    assert status_of(recurrent("RNN", steps=5000)) == 2
    errors = capsys.readouterr().err
    assert "node 'cell" in errors and "The custom pass 'NoTanh' changes it" in errors
    assert not Path("out.onnx").exists()


def test_a_pass_beside_a_node_leaves_it_whole_and_may_add_a_newer_one():
    @custom_pass("Activate")
    def activate(graph, context):
        (x,) = graph.inputs
        graph.replace_uses(x, graph.add_node("Mish", [x]).outputs[0])

    emitted, x = emit(recurrent("LSTM")), normal(3, 2, 4)
    assert types(emitted)[-2:] == ["LSTM", "Mul"] and opset(emitted) == 14
    (expected,) = reference(recurrent("LSTM"), {"x": x * np.tanh(np.log1p(np.exp(x)))})
    np.testing.assert_allclose(reference(emitted, {"x": x})[0], expected, atol=1e-5)


def test_a_pass_that_needs_a_later_opset_takes_the_kept_nodes_along(capsys):
    @custom_pass("Round")
    def rounded(graph, context):
        (x,) = graph.inputs
        graph.replace_uses(x, graph.add_node("Round", [x]).outputs[0])

    model = parse(
        """g (float[2, 4] x) => (float[2, n] y) {
            at = NonZero (x)
            f = Cast <to = 1> (at)
            y = Clip <min = 0.5, max = 2.0> (f)
        }""",
        9,
    )
    emitted = emit(model)
    assert opset(emitted) == 11 and "needs opset 11" in capsys.readouterr().err
    np.testing.assert_array_equal(
        reference(emitted, {"x": X})[0], np.clip(X.round().nonzero(), 0.5, 2)
    )


def test_what_follows_a_replaced_node_is_simplified_or_kept_as_usual():
    @custom_pass("Replace")
    def replace(graph, context):
        for node in graph.nodes("Mystery"):
            graph.replace_uses(node.outputs[0], graph.add_node("Neg", node.inputs).outputs[0])

    text = """g (float[2, 4] x) => (int64[2, n] y) {
        m = %s (x)  t = Mul (m, two)  s = Mul (t, three)  r = Relu (s)  y = NonZero (r)
    }"""
    emitted = emit(parse(text % "Mystery", two=TWO, three=THREE))
    assert types(emitted)[-2:] == ["Relu", "NonZero"] and types(emitted).count("Mul") == 1
    assert_same(emitted, parse(text % "Neg", two=TWO, three=THREE), {"x": X})
