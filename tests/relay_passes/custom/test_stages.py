import re

import numpy as np
import onnx
import pytest
import tvm

from op_strategies.base.errors import AscendError, InternalError
from relay_passes import Stage, Status, custom_pass, unregister_pass
from relay_passes.pipeline import GraphPasses, PassOptions, check_pass_names
from relay_passes.report import recording, summary
from tests.relay_passes.custom.models import branching, layer, types, unknown
from tests.relay_passes.modules import ops
from tvm_ascend.frontend import from_onnx


def optimise(model=None):
    return GraphPasses(PassOptions())(from_onnx(model or layer()))


def abs_before_sqrt(graph, context):
    for node in graph.nodes(op_type="Sqrt", subgraphs=True):
        absolute = graph.add_node("Abs", inputs=[node.inputs[0]])
        graph.set_input(node, 0, absolute.outputs[0])


def test_each_stage_sees_the_graph_of_its_time():
    seen = []
    for stage in reversed(Stage):
        custom_pass(stage.name, stage=stage)(lambda g, c: seen.append((c.stage, types(g))))
    optimise()
    assert seen == [
        (Stage.BEFORE_INFER_SHAPE, ["MatMul", "Add", "Sqrt"]),
        (Stage.AFTER_INFER_SHAPE, ["MatMul", "Add", "Sqrt"]),
        (Stage.AFTER_BUILTIN_FUSION, ["Gemm", "Sqrt"]),
        (Stage.AFTER_ORIGIN_GRAPH_OPTIMIZE, ["Gemm", "Sqrt"]),
    ]


def test_a_pass_can_be_disabled_and_unregistered():
    custom_pass("AbsBeforeSqrt")(abs_before_sqrt)
    assert "abs" in ops(optimise())
    check_pass_names(["AbsBeforeSqrt", "FuseGemm"])
    with tvm.transform.PassContext(disabled_pass=["AbsBeforeSqrt"]):
        assert "abs" not in ops(optimise())
    unregister_pass("AbsBeforeSqrt")
    with pytest.raises(AscendError, match="No pass is called 'AbsBeforeSqrt'"):
        check_pass_names(["AbsBeforeSqrt"])


def test_the_summary_covers_custom_passes():
    @custom_pass("Mine")
    def mine(graph, context):
        abs_before_sqrt(graph, context)
        context.decline(graph.find_node("bias"), "it is too small")

    with recording() as reports:
        optimise()
    assert summary(reports[:1]).splitlines() == [
        "Mine: 2 rewritten, 1 declined",
        "  1 × added Abs",
        "  1 × changed Sqrt",
        "  declined Mine at 'bias': it is too small",
    ]


def cycle(graph, context):
    graph.set_input(graph.find_node("bias"), 0, graph.find_node("root").outputs[0])


def with_message(graph, context):
    context.set_error_message("no luck")
    return Status.FAILED


def feed(name, port, make):
    return lambda graph, _: graph.set_input(graph.find_node(name), port, make(graph))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda g, c: 1 / 0, r"failed: ZeroDivisionError.*test_stages.py, line \d+"),
        (lambda g, c: exit(3), "failed: SystemExit"),
        (with_message, "failed: no luck"),
        (lambda g, c: c.set_error_message("no status"), "failed: no status"),
        (lambda g, c: -7, "status -7"),
        (lambda g, c: g, "edits the graph in place"),
        (cycle, "cycle through the nodes 'bias', 'root'"),
        (lambda g, c: g.remove_edge(g.find_node("bias"), 1), "'bias'.*input 1.*unconnected"),
        (lambda g, c: g.remove_node(g.find_node("product")), "'bias'.*input 0.*unconnected"),
        (lambda g, c: g.remove_node(g.find_node("root")), "NetOutput.*unconnected"),
        (lambda g, c: g.add_node("Add", g.inputs, name="half") and None, "'half'.*unconnected"),
        (feed("bias", 1, lambda g: g.add_constant([1, 2, 3, 4])), "conflict at node 'bias'.*int64"),
        (
            feed("product", 1, lambda g: g.add_constant(np.ones((3, 4), "f4"))),
            "conflict.*'product'",
        ),
        (feed("root", 0, lambda g: g.add_constant([1.0])), r"output 'y' was float32\[2, 4\]"),
    ],
)
def test_a_broken_pass_stops_the_build_is_named_and_leaves_the_module(function, message):
    custom_pass("Broken")(function)
    mod = from_onnx(layer())
    with pytest.raises(AscendError, match=f"custom pass 'Broken' .*{message}"):
        GraphPasses(PassOptions())(mod)
    tvm.ir.assert_structural_equal(mod, from_onnx(layer()))


def test_a_tensor_cannot_leave_its_branch():
    custom_pass("Leak")(feed("outer", 0, lambda graph: graph.find_node("inner").outputs[0]))
    with pytest.raises(AscendError, match=r"'Leak' .*exists only inside"):
        optimise(branching())


def test_wrong_declarations_are_refused():
    with pytest.raises(AscendError, match="needs a name"):
        custom_pass(abs_before_sqrt)
    with pytest.raises(AscendError, match=r"none of Stage\.BEFORE_INFER_SHAPE"):
        custom_pass("Early", stage="before")
    custom_pass("FuseGemm")(abs_before_sqrt)
    with pytest.raises(AscendError, match="'FuseGemm' is built in"):
        optimise()


POINTS = [
    "PreRunBegin",
    "RunCustomPassBeforeInfershape",
    "PrepareAfterInferFormatAndShape",
    "RunCustomPass_AfterInferShape",
    "OptimizeOriginalGraph_FeGraphFusionAfter",
    "RunCustomPassAfterBuiltinFusionPass",
]


@pytest.fixture
def dump(tmp_path, monkeypatch):
    def dumps(level, model=None):
        monkeypatch.setenv("DUMP_GE_GRAPH", level)
        optimise(model)
        return {p.name: onnx.load(p, "textproto").graph for p in sorted(tmp_path.iterdir())}

    monkeypatch.chdir(tmp_path)
    return dumps


def test_the_dumps_show_the_graph_before_and_after_each_stage(dump):
    custom_pass("AbsBeforeSqrt", stage=Stage.AFTER_BUILTIN_FUSION)(abs_before_sqrt)
    dumps = dump("2")
    assert list(dumps) == [f"ge_onnx_{n:05}_{point}.pbtxt" for n, point in enumerate(POINTS)]
    shown = [[node.op_type for node in graph.node] for graph in dumps.values()]
    assert shown == [*[["MatMul", "Add", "Sqrt"]] * 4, ["Gemm", "Sqrt"], ["Gemm", "Abs", "Sqrt"]]
    assert re.match("ge_onnx_00011_", list(dump("2"))[-1])


@pytest.mark.parametrize(
    ("level", "weights", "shapes"), [("1", True, True), ("2", False, True), ("3", False, False)]
)
def test_the_level_decides_what_a_dump_holds(dump, level, weights, shapes):
    graph = next(iter(dump(level).values()))
    assert [list(tensor.dims) for tensor in graph.initializer] == [[4, 4], [4]]
    assert (bool(graph.initializer[0].raw_data), bool(graph.value_info)) == (weights, shapes)


def test_dumps_show_unknown_nodes_and_branches(dump):
    mystery = next(iter(dump("2", unknown()).values())).node[0]
    assert (mystery.name, mystery.domain, mystery.op_type) == ("mystery", "acme", "Twice")
    choice = list(dump("2", branching()).values())[-1].node[-1]
    assert [a.g.node[0].op_type for a in choice.attribute if a.HasField("g")] == ["Sqrt", "Neg"]


def test_a_wrong_dump_level_is_refused(dump):
    with pytest.raises(AscendError, match="DUMP_GE_GRAPH is 'yes'"):
        dump("yes")


@pytest.mark.parametrize("fault", [NameError("typo"), InternalError("ours")])
@pytest.mark.parametrize("asks_for_type", [False, True])
def test_our_own_fault_under_a_pass_is_not_blamed_on_it(monkeypatch, fault, asks_for_type):
    def broken(*arguments):
        raise fault

    @custom_pass("Innocent")
    def innocent(graph, context):
        root = graph.find_node("root")
        graph.set_input(root, 0, graph.add_node("Abs", root.inputs).outputs[0])
        monkeypatch.setattr("relay_passes.custom.drafts.expression", broken)
        if asks_for_type:
            assert graph.add_node("Neg", root.inputs).outputs[0].shape

    with pytest.raises(InternalError, match=str(fault)):
        GraphPasses(PassOptions())(from_onnx(layer()))
