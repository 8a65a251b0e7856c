"""What the imported module holds."""

import numpy as np
from tvm import relax

from op_strategies.prototype import array_of
from relay_passes.ir.names import folded_nodes, input_names, origin_of, output_names
from tests.small_models import dense, parse
from tests.tvm_ascend.frontend.graphs import build, f32, i64, op, rand
from tvm_ascend import compile
from tvm_ascend.frontend import OnnxModel, convert_opaque, from_onnx, refuse_unknown


def calls(mod):
    values = (binding.value for block in mod["main"].body.blocks for binding in block.bindings)
    return [value for value in values if isinstance(value, relax.Call)]


def test_every_node_is_named_by_a_call_or_recorded_as_folded():
    model = parse(
        """g (float[2, 6] "in.1") => (float[12] "out:0") {
            [twin] a = Relu ("in.1")
            [twin] b = Neg (a)
            c = Abs (b)
            [same] d = Identity (c)
            [count] n = Size (d)
            [target] shape = Unsqueeze (n, zero)
            [dead] unread = Exp (d)
            [flat] "out:0" = Reshape (d, shape)
        }""",
        zero=i64([0]),
    )
    mod = from_onnx(model)
    assert (input_names(mod["main"]), output_names(mod["main"])) == (["in.1"], ["out:0"])
    assert [(*origin_of(call).nodes, *origin_of(call).tensors) for call in calls(mod)] == [
        ("twin", "a"),
        ("twin_0", "b"),
        ("Abs_0", "c"),
        ("flat", "out:0"),
    ]
    assert set(folded_nodes(mod["main"])) == {"same", "count", "target", "dead"}


def test_a_node_that_stands_too_early_waits_and_the_others_keep_their_order():
    graph = """g (float[2] x) => (float[2] y) {
        [sum] y = Sum (a, b, c)  [neg] b = Neg (a)  [abs] a = Abs (x)  [exp] c = Exp (x)
    }"""
    names = [node.name for node in OnnxModel(parse(graph)).graph.nodes]
    assert names == ["abs", "neg", "exp", "sum"]


def test_imports_for_different_shapes_share_their_weights():
    model = OnnxModel(dense("rows"))
    first, second = (calls(model.to_relax({"input.1": (rows, 32)}))[0] for rows in (1, 2))
    assert np.shares_memory(array_of(first.args[1]), array_of(second.args[1]))


def with_first_node_as_neg(model):
    mod = from_onnx(model)
    main = mod["main"]
    block, *blocks = main.body.blocks
    unknown, *rest = block.bindings
    replaced = relax.VarBinding(unknown.var, relax.op.negative(main.params[0]))
    body = relax.SeqExpr([relax.DataflowBlock([replaced, *rest]), *blocks], main.body.body)
    mod["main"] = relax.Function(main.params, body, main.ret_ty, attrs=main.attrs)
    refuse_unknown(mod := convert_opaque(mod))
    return mod


def test_nodes_after_a_replaced_one_are_converted_once_their_types_are_known():
    model = parse(
        """g (float[2, 3] x) => (float[n] y) {
            a = com.example.Negate (x)
            b, c = Split (a)
            count = Size (b)
            shape = Unsqueeze (count, zero)
            y = Reshape (c, shape)
        }""",
        zero=i64([0]),
    )
    x = rand(0, 2, 3)
    np.testing.assert_array_equal(compile(with_first_node_as_neg(model)).run({"x": x})["y"], -x[1])


def test_branches_and_counted_sizes_outlast_the_conversion_of_waiting_nodes():
    graph = """g (float[4] x, bool c) => (float[n] y) {
        a = com.example.Negate (x)
        b = If (c) <then_branch = t () => (float[4] p) { p = Relu (x) },
                    else_branch = e () => (float[4] q) { q = Abs (x) }>
        places = NonZero (b)
        picked = Gather (a, places)
        y = Squeeze (picked, zero)
    }"""
    compiled, x = compile(with_first_node_as_neg(parse(graph, zero=i64([0])))), f32([1, -2, 0, 4])
    assert compiled.run({"x": x, "c": True})["y"].tolist() == [-1, -4]
    assert compiled.run({"x": x, "c": False})["y"].tolist() == [-1, 2, -4]


def test_a_chain_far_longer_than_the_stack_is_deep_imports():
    nodes = [op("Neg", f"v{i}", f"v{i + 1}") for i in range(3000)]
    model, _ = build(nodes, {"v0": f32([1])}, {}, "v3000")
    assert len(calls(from_onnx(model))) == 3000
