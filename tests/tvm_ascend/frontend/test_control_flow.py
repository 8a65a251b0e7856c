import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import tvm
from onnx import helper

from tests.small_models import parse
from tests.tvm_ascend.frontend.graphs import build, check, f32, i32, i64, rand, runs_on_cube
from tvm_ascend import AscendError, compile
from tvm_ascend.frontend.model import OnnxModel

COUNTING = """g (float x, float bound) => (float y) {
    go = Less (x, bound)
    [count] y = Loop <body = b (int64 i, bool on, float v) => (bool more, float next) {
        next = Add (v, one)
        more = Less (next, bound)
    }> ("", go, x)
}"""


def test_either_branch_runs_its_matmul_on_the_cube_and_may_have_its_own_shape():
    model = parse(
        """g (bool flag, float[4, 8] x) => (float[4, n] y) {
            chosen = If <
                then_branch = a () => (float[4, 5] p) { [narrow] p = MatMul (x, w) },
                else_branch = b () => (float[4, 8] q) { q = Neg (x) }
            > (flag)
            y = Tanh (chosen)
        }""",
        w=rand(1, 8, 5),
    )
    feeds = ({"flag": np.array(flag), "x": rand(0, 4, 8)} for flag in (False, True))
    assert runs_on_cube(check(model, *feeds), "narrow")


def test_a_branch_that_does_not_fit_the_shapes_fails_only_when_taken():
    model = parse(
        """g (bool flag, float[n] x) => (float[m] y) {
            y = If <
                then_branch = a () => (float[m] p) { [misfit] p = Add (x, three) },
                else_branch = b () => (float[m] q) { q = Neg (x) }
            > (flag)
        }""",
        three=f32([1, 2, 3]),
    )
    compiled = check(model, {"flag": np.array(False), "x": rand(0, 4)})
    with pytest.raises(AscendError, match=r"misfit.*do not broadcast"):
        compiled.run({"flag": np.array(True), "x": rand(0, 4)})


def test_a_loop_that_ends_by_its_data_stacks_rows_and_grows_its_state():
    model = parse(
        """g (float[2, 8] x, float bound) => (float[2, 8] h, float[n, 8] log, float[t, 2, 8] rows) {
            go = Less (zero, bound)
            h, log, sum, rows = Loop <body = b (
                int64 i, bool on, float[2, 8] state, float[k, 8] past, float so_far
            ) => (bool more, float[2, 8] next, float[j, 8] longer, float total, float[2, 8] row) {
                [step] product = MatMul (state, w)
                next = Tanh (product)
                longer = Concat <axis = 0> (past, next)
                total = Add (so_far, one)
                more = Less (total, bound)
                row = Add (next, x)
            }> (most, go, x, x, zero)
        }""",
        w=rand(1, 8, 8) / 3,
        zero=f32(0),
        one=f32(1),
        most=i64(6),
    )
    feeds = ({"x": rand(0, 2, 8), "bound": f32(bound)} for bound in (0, 1, 100, 5))
    assert runs_on_cube(check(model, *feeds), "step")


def test_a_loop_makes_as_many_trips_as_its_limit_allows_without_recursing():
    compiled = compile(parse(COUNTING, one=f32(1)), max_trips=20_000)
    assert compiled.run({"x": f32(0), "bound": f32(20_000)})["y"] == 20_000
    with pytest.raises(AscendError, match=r"'count' has not ended after 20,000 trips.*max_trips"):
        compiled.run({"x": f32(0), "bound": f32(20_001)})


def test_ctrl_c_stops_a_loop_that_never_reaches_the_ai_core():
    falling = COUNTING.replace("float", "double").replace("Add (v, one)", "Sub (v, bound)")
    code = f"""
import signal, numpy as np, onnx, tvm_ascend
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
text = {falling!r}
model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text)
compiled = tvm_ascend.compile(model, max_trips=2**30)
try:
    print("running", flush=True)
    compiled.run({{"x": np.float64(0), "bound": np.float64(1)}})
except KeyboardInterrupt:
    print("stopped")
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "stopped\n"
        finally:
            child.kill()


def test_ctrl_c_stops_a_loop_that_is_built_for_the_host():
    """Here only the count of trips looks for signals, so none can be caught elsewhere by luck."""
    source = OnnxModel(parse(COUNTING, one=f32(1))).to_relax(max_trips=2**23)
    machine = tvm.relax.VirtualMachine(tvm.compile(source, "llvm"), tvm.cpu())
    inputs = [tvm.runtime.tensor(f32(value)) for value in (0, 2**23)]
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            machine["main"](*inputs)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


@pytest.mark.parametrize(
    ("kind", "gates", "steps", "attrs"),
    [
        ("GRU", 3, 3, {"linear_before_reset": 1, "direction": "bidirectional"}),
        ("RNN", 1, 3, {"direction": "reverse", "activations": ["Relu"], "clip": 0.5}),
        ("LSTM", 4, 300, {}),  # too long to write out
    ],
)
def test_recurrent_layers_honour_the_lengths_of_their_sequences(kind, gates, steps, attrs):
    ways = 2 if attrs.get("direction") == "bidirectional" else 1
    inputs = ["x", "w", "r", "b", "lengths", "start"]
    node = helper.make_node(kind, inputs, ["y", "h"], "layer", hidden_size=4, **attrs)
    feeds = {"x": rand(0, steps, 2, 5), "lengths": i32([steps, 2]), "start": rand(4, ways, 2, 4)}
    shapes = {"w": (gates * 4, 5), "r": (gates * 4, 4), "b": (gates * 8,)}
    weights = {name: rand(1, ways, *shape) / 2 for name, shape in shapes.items()}
    assert runs_on_cube(check(*build([node], feeds, weights, "y h"), tolerance=1e-4), "layer")
