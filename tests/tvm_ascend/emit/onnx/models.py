"""Runs `compile --emit onnx`, with ONNX's checker and ONNX Runtime as the judges."""

import numpy as np
import onnx
import pytest

from relay_passes.onnx.originals import graphs_in
from tests.small_models import normal, parse
from tests.tvm_ascend.frontend.graphs import reference
from tvm_ascend.cli import main

X = normal(2, 4)
TWO, THREE = np.float32(2), np.float32(3)


def status_of(model, *options, output="out.onnx"):
    if model is not None:
        onnx.save(model, "net.onnx")
    with pytest.raises(SystemExit) as stop:
        main(["compile", "net.onnx", "--emit", "onnx", "-o", output, *options])
    return stop.value.code


def emit(model, *options):
    assert status_of(model, *options) == 0
    return onnx.load("out.onnx")


def assert_same(emitted, model, feeds, tolerance=1e-5, optimised=False):
    onnx.checker.check_model(emitted, full_check=True)
    results = (reference(each, feeds, optimised) for each in (emitted, model))
    for actual, expected in zip(*results, strict=True):
        scale = np.abs(expected).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, strict=True)


def types(model):
    return [node.op_type for graph in graphs_in(model.graph) for node in graph.node]


def texts(model):
    return [onnx.printer.to_text(node) for node in model.graph.node]


def opset(model):
    return next(entry.version for entry in model.opset_import if not entry.domain)


def ints(*values):
    return np.array(values, "int64")


def recurrent(kind, steps=3):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    return parse(
        f"""g (float[{steps}, 2, 4] x) => (float[1, 2, 3] y) {{
            [cell] "", h = {kind} <hidden_size = 3> (x, w, r)
            [twice] t = Mul (h, two)
            [thrice] y = Mul (t, three)
        }}""",
        14,
        w=normal(1, 3 * gates, 4, seed=1),
        r=normal(1, 3 * gates, 3, seed=2),
        two=TWO,
        three=THREE,
    )


def control_flow(version=17):
    return parse(
        """g (float[2, 4] x, bool flag, int64 trips) => (float[2, 4] y, float[n, 2, 4] rows) {
            [twice] d = Mul (x, two)
            [thrice] t = Mul (d, three)
            [choice] c = If (flag) <
                then_branch = yes () => (float[2, 4] u) { [inner] u = Sqrt (t) },
                else_branch = no () => (float[2, 4] u) { u = Mul (t, two) }>
            empty = SequenceEmpty ()
            [loop] y, list = Loop (trips, "", c, empty) <
                body = step (int64 i, bool go, float[2, 4] s, seq(float[2, 4]) l)
                    => (bool on, float[2, 4] next, seq(float[2, 4]) longer) {
                    on = Identity (go)
                    [root] r = Sqrt (s)
                    next = Add (r, t)
                    longer = SequenceInsert (l, next)
                }>
            rows = ConcatFromSequence <axis = 0, new_axis = 1> (list)
        }""",
        version,
        two=TWO,
        three=THREE,
    )
