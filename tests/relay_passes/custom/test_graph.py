import numpy as np
import pytest
import tvm
from tvm import relax, tirx, topi

from op_strategies.base.errors import AscendError
from relay_passes import Graph
from relay_passes.ir.names import folded_nodes, input_names, origin_of, output_names
from tests.relay_passes.custom.models import (
    FEEDS,
    assert_same_values,
    branching,
    graph_of,
    layer,
    reference,
    types,
    unknown,
    values,
)
from tests.relay_passes.modules import assert_close, calls, const, module, nodes, ops, run
from tvm_ascend.frontend import convert_opaque, from_onnx

X = FEEDS["x"]
TENSOR = relax.TensorType((2, 4), "float32")


def test_nodes_have_the_users_names_types_ports_and_neighbours():
    graph = graph_of(layer())
    product, bias = graph.find_node("product"), graph.find_node("bias")
    assert types(graph) == ["MatMul", "Add", "Sqrt"]
    assert graph.nodes("BatchMatMulV2") == [product] and len(graph.nodes("Const")) == 2
    assert product.input_ports == ["A", "B"] and product.inputs[0] is graph.inputs[0]
    (p,) = product.outputs
    assert (p.name, p.shape, p.dtype, p.consumers) == ("p", (2, 4), "float32", [(bias, 0)])
    assert bias.inputs[1].constant.tolist() == [5] * 4
    assert [node.op_type for node, _ in graph.outputs[0].consumers] == ["NetOutput"]


def unusual():
    """TIR, a tuple parameter, a run-time shape, an effect, a closure and a second function."""
    builder = relax.BlockBuilder()
    y, z = relax.Var("y", TENSOR), relax.Var("z", TENSOR)
    with builder.function("helper", [z], private=True):
        helper = builder.emit_func_output(relax.op.nn.selu(z))
    pair = relax.Var("pair", tvm.ir.TupleType([TENSOR, relax.TensorType(None, "float32", ndim=1)]))
    with builder.function("main", [pair], pure=False):
        size = tirx.Var("size", "int64")
        row = builder.match_cast(pair[1], relax.TensorType([size], "float32"))
        builder.emit(relax.op.print(row))
        first = builder.emit(builder.call_te(topi.exp, builder.emit(pair[0])))
        closure = builder.emit(relax.Function([y], y * first, TENSOR))
        parts = builder.emit(relax.op.split(helper(closure(first)), 2))
        builder.emit_func_output((parts, relax.op.reshape(row, [size, 1]), const(1)))
    return builder.get()


@pytest.mark.parametrize(
    "make",
    [
        lambda: from_onnx(layer()),
        lambda: from_onnx(branching()),
        lambda: from_onnx(unknown()),
        unusual,
    ],
)
def test_a_module_goes_to_the_graph_and_back_without_loss(make):
    mod = make()
    graph = Graph.from_module(mod)
    graph.add_constant(0)  # an unedited graph would hand back the module itself
    result = graph.to_module()
    relax.analysis.well_formed(result)
    assert not result.same_as(mod)
    assert [origin_of(call) for call in calls(result)] == [origin_of(c) for c in calls(mod)]
    for before, after in zip(calls(mod), calls(result), strict=True):
        assert before.op.same_as(after.op) and str(before.ty) == str(after.ty)
        tvm.ir.assert_structural_equal([before.attrs], [after.attrs])
    tvm.ir.assert_structural_equal(result["main"].ty, mod["main"].ty, map_free_vars=True)
    assert output_names(result["main"]) == output_names(mod["main"])


def test_a_call_that_no_prototype_describes_can_be_rewired():
    graph = Graph.from_module(module(lambda x: relax.op.nn.selu(x), X))
    (selu,) = graph.nodes("relax.nn.selu")
    graph.set_input(selu, 0, graph.add_node("Abs", selu.inputs).outputs[0])
    assert_close(run(graph.to_module(), X), np.abs(X) * np.float32(1.0507010))
    with pytest.raises(AscendError, match="cannot be changed"):
        selu.set_attr("alpha", 1)


def test_a_call_that_no_prototype_describes_shows_its_attributes():
    (sort,) = Graph.from_module(module(lambda x: relax.op.sort(x, 0), X)).nodes("relax.sort")
    assert dict(sort.attrs) == {"axis": 0, "descending": False}


def test_an_if_keeps_its_names_when_a_node_in_it_is_converted():
    graph = graph_of(branching())
    root = graph.find_node("inner")
    graph.set_input(root, 0, graph.add_node("Softsign", root.inputs).outputs[0])
    (choice,) = Graph.from_module(convert_opaque(graph.to_module())).nodes("If")
    assert choice.source_nodes == ("choice",)


def test_a_replacement_takes_over_the_names_of_nodes_and_tensors():
    graph = graph_of(layer())
    product, bias = graph.find_node("product"), graph.find_node("bias")
    gemm = graph.add_node("Gemm", [*product.inputs, bias.inputs[1]], name="fused")
    graph.replace_uses(bias.outputs[0], gemm.outputs[0])
    graph.remove_node(bias)
    graph.remove_node(product)
    result = graph.to_module()
    assert nodes(result) == [("fused", "product", "bias"), ("root",)]
    assert origin_of(calls(result)[0]).tensors == ("q",)
    assert folded_nodes(result["main"]) == {}


def test_a_node_removed_without_replacement_is_recorded():
    graph = graph_of(layer())
    root = graph.find_node("root")
    graph.replace_uses(root.outputs[0], root.inputs[0])
    graph.remove_node(root)
    assert folded_nodes(graph.to_module()["main"]) == {"root": "removed from the graph"}
    assert graph.find_node("root") is None and root.is_removed


def test_replacing_uses_spares_the_nodes_that_were_put_behind_the_tensor():
    graph = graph_of(layer())
    (y,) = graph.outputs
    doubled = graph.add_node("Mul", [graph.add_node("Neg", [y]).outputs[0], 2])
    graph.replace_uses(y, doubled.outputs[0])
    assert_close(values(graph), [-2 * reference(layer())[0]])


def test_the_vendors_gemm_is_wired_edge_by_edge():
    graph = graph_of(layer())
    product, bias, root = map(graph.find_node, ("product", "bias", "root"))
    gemm = graph.add_node("GEMM", attrs={"transpose_b": True})
    factors = [graph.add_node("Const", attrs={"value": np.float32([v])}) for v in (0.5, 2)]
    operands = [*product.inputs, bias.inputs[1], *(node.outputs[0] for node in factors)]
    for port, tensor in enumerate(operands):
        graph.add_edge(tensor, gemm, port)
    graph.remove_edge(root, 0)
    graph.add_edge(gemm.outputs[0], root, 0)
    assert_close(values(graph), [np.sqrt(0.5 * X @ operands[1].constant.T + 10)])


def test_types_follow_edits():
    graph = Graph()
    x = graph.add_input("x", (2, 4))
    total = graph.add_node("ReduceSum", [x, [0]], {"keepdims": 0})
    (y,) = graph.add_node("Exp", total.outputs).outputs
    assert y.shape == (4,)
    total.set_attr("keepdims", 1)
    assert y.shape == (1, 4)
    graph.remove_edge(total, 0)
    assert y.desc is None


def test_a_graph_is_built_from_nothing_with_any_onnx_operator():
    graph = Graph()
    x = graph.add_input("in:0", (2, 4))
    left, right = graph.add_node("Split", [x], {"axis": 1, "split": [1, 3]}).outputs
    (soft,) = graph.add_node("Softsign", [right]).outputs
    assert soft.shape == (2, 3)
    graph.set_outputs({"a": graph.add_node("Sub", [soft, left]).outputs[0], "b": x})
    function = graph.to_module()["main"]
    assert (input_names(function), output_names(function)) == (["in:0"], ["a", "b"])
    assert_close(values(graph, {"in:0": X}), [X[:, 1:] / (1 + abs(X[:, 1:])) - X[:, :1], X])


def test_a_model_is_cut_short_and_the_module_it_came_from_is_not():
    mod = from_onnx(layer())
    graph = Graph.from_module(mod)
    (total,) = graph.add_node("ReduceSum", graph.find_node("product").outputs).outputs
    graph.set_outputs([total])
    result = graph.to_module()
    relax.analysis.well_formed(result)
    relax.analysis.well_formed(mod)
    assert (ops(result), ops(mod)) == (["matmul", "sum"], ["matmul", "add", "sqrt"])


def test_an_added_node_joins_the_branch_that_reads_it():
    graph = graph_of(branching())
    assert graph.nodes("Sqrt") == []
    (root,) = graph.nodes("Sqrt", subgraphs=True)
    graph.set_input(root, 0, graph.add_node("Abs", root.inputs).outputs[0])
    branch = Graph.from_module(graph.to_module()).nodes("If")[0].subgraphs["then_branch"]
    assert types(branch) == ["Abs", "Sqrt"]
    assert_close(values(graph), [np.sqrt(np.abs(np.tanh(X)))])


def test_an_unknown_node_shows_its_attributes_and_what_follows_is_typed_once_it_is_replaced():
    graph = graph_of(unknown())
    mystery = graph.find_node("mystery")
    assert (mystery.domain, mystery.op_type, dict(mystery.attrs)) == (
        "acme",
        "Twice",
        {"factor": 2},
    )
    product = graph.add_node("Mul", [mystery.inputs[0], mystery.attrs["factor"]])
    graph.replace_uses(mystery.outputs[0], product.outputs[0])
    graph.remove_node(mystery)
    assert graph.outputs[0].shape == (2, 4)
    assert_close(values(graph), [np.tanh(2 * X)])


def test_a_long_chain_needs_no_recursion():
    graph = Graph()
    y = graph.add_input("x", (2,))
    for _ in range(2000):
        (y,) = graph.add_node("Neg", [y]).outputs
    graph.set_outputs([y])
    assert len(Graph.from_module(graph.to_module()).nodes("Neg")) == 2000


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda g, n: g.add_node("Sqrtt", n.outputs), "Did you mean 'Sqrt'"),
        (
            lambda g, n: g.add_node("Gemm", attrs={"gamma": 1}),
            "no attribute 'gamma'. It has: alpha",
        ),
        (lambda g, n: g.add_node("Abs", [n]), "A node's tensors are its `outputs`"),
        (lambda g, n: g.add_node("Abs", n.outputs[0]), "given as a list"),
        (lambda g, n: g.add_node("Abs", ["x"]), "holds numbers"),
        (lambda g, n: g.add_node("Abs", graph_of(layer()).inputs), "belongs to another graph"),
        (lambda g, n: g.add_edge(g.inputs[0], n, 0), "already reads 'q'"),
        (lambda g, n: g.remove_edge(n, 1), "has no edge"),
        (lambda g, n: (g.remove_node(n), g.remove_node(n)), "has been removed"),
        (lambda g, n: g.remove_node(g.nodes("NetOutput")[0]), "cannot be removed"),
        (lambda g, n: g.add_input("x", (1,)), "already has an input"),
    ],
)
def test_a_wrong_edit_is_refused_at_once(edit, message):
    graph = graph_of(layer())
    with pytest.raises(AscendError, match=message):
        edit(graph, graph.find_node("root"))


def test_branches_are_written_as_onnx_subgraphs():
    for flag in (True, False):
        feeds = {"x": np.abs(X), "flag": np.array(flag)}
        assert_same_values(graph_of(branching()), branching(), feeds)
