"""The recipes of CONTRIBUTING.md work as they are printed."""

import re
from pathlib import Path

from tvm import relax

from relay_passes.rewrite.rules import rule_pass
from relay_passes.simplify import algebra, rounding
from tests.relay_passes.modules import apply, module, ops, rand
from tests.small_models import in_new_process

GUIDE = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text(encoding="utf-8")


def listings(heading):
    section = GUIDE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```python\n(.*?)```", section, re.DOTALL)


def test_a_record_a_converter_and_relays_line_are_all_that_an_operator_needs():
    record, converter, relay_line = listings("Adding an operator")
    uses = """
import onnxruntime, tvm, tvm_ascend
from relay_passes import FoldConstant, Graph
from tests.small_models import normal, parse
from tvm_ascend.frontend import from_onnx

x = normal(1, 16, 3, 5).astype("float16").astype("float32")
expected = np.kron(x, np.ones((3, 3), "float32"))
node = "y = com.example.Upscale <scale = 3> (x)"
model = parse(f"g (float[1, 16, 3, 5] x) => (float[] y) {{ {node} }}")
model.opset_import.add(domain="com.example", version=1)
compiled = tvm_ascend.compile(model, precision="fp16")
assert (compiled.run({"x": x})["y"] == expected).all()
profile = compiled.profile()
assert {kernel.unit for kernel in profile.kernels} == {"vector"} and not profile.kept_fp32

graph = Graph.from_module(from_onnx(model))
(found,) = graph.nodes("UpscaleD")
session = onnxruntime.InferenceSession(graph.to_onnx().SerializeToString())
assert (session.run(None, {"x": x})[0] == expected).all()
graph.set_input(found, 0, graph.add_constant(x))
assert (Graph.from_module(FoldConstant()(graph.to_module())).outputs[0].constant == expected).all()

data = tvm.relay.var("x", shape=x.shape)
function = tvm.relay.Function([data], _upscale(data, 3))
for target in ("ascend", "llvm"):
    y = tvm.relay.create_executor("graph", target=target).evaluate(function)(x)
    assert (y.numpy() == expected).all()
print("done")
"""
    assert in_new_process(record + converter + relay_line + uses) == "done\n"


def test_the_rule_rewrites_integers_and_says_why_it_leaves_floats():
    (listing,) = listings("Adding a rule")
    names = {**vars(rounding), **vars(algebra)}
    exec(listing, names)
    simplify = rule_pass("Recipe", 0, [names["negated_difference"]])
    for dtype, left, reason in (
        ("int32", ["subtract"], ""),
        ("float32", ["subtract", "negative"], "the sign of a zero would change"),
    ):
        x = rand(0, 4).astype(dtype)
        result, reasons = apply(simplify, module(lambda a, b: relax.op.negative(a - b), x, x))
        assert (ops(result), reasons) == (left, reason)
