"""The stand-in for the vendor's Python interface: Eager Style, sessions and passes."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from tvm import relay

import tvm_ascend
from op_strategies import OpDef, Port, register
from relay_passes import Stage, custom_pass
from tests.custom_ops import own_registry  # noqa: F401
from tests.relay_passes.custom.conftest import no_custom_passes  # noqa: F401
from tests.small_models import dense, normal, parse
from tests.tvm_ascend.cann.dialect import built, checked, graph_pass, run, tensor
from tvm_ascend import AscendError
from tvm_ascend.cann.stand_ins import ge
from tvm_ascend.cann.stand_ins.ge import passes
from tvm_ascend.cann.stand_ins.ge.error import GeError
from tvm_ascend.cann.stand_ins.ge.es import GraphBuilder
from tvm_ascend.cann.stand_ins.ge.es import all as es
from tvm_ascend.cann.stand_ins.ge.es.graph_builder import attr_scope, control_dependency_scope
from tvm_ascend.cann.stand_ins.ge.graph import DataType, DumpFormat, Format, Graph
from tvm_ascend.cann.stand_ins.ge.passes import PassStage, pattern, register_fusion_pass
from tvm_ascend.cann.stand_ins.ge.session import Session
from tvm_ascend.cann.stand_ins.ge.utils import GeUtils

X, Y = normal(2, 3), normal(2, 3, seed=1)
EARLY = {"name": "Mine", "stage": PassStage.BEFORE_INFER_SHAPE}
PAGE = (Path(tvm_ascend.__file__).parents[1] / "docs" / "cann.md").read_text(encoding="utf-8")


def types(graph):
    return [n.type for n in graph.get_all_nodes() if n.type not in ("Data", "Const", "NetOutput")]


def halving():
    """Halves x until its sum is below 1, and counts the trips."""
    cond = built(lambda x, n: es.GreaterEqual(es.ReduceSum(x, [0, 1]), 1.0), 2)
    body = built(lambda x, n: [x * 0.5, n + 1], 2)
    return built(lambda x, n: es.While([x, n], 2, cond, body), 2)


def test_while_runs_as_often_as_the_data_says():
    (session := Session()).add_graph(7, halving())
    for start, trips in ((0.1, 0), (3.0, 5)):
        x, n = session.run_graph(7, [tensor(np.full((2, 3), start, "float32")), tensor(0)])
        assert n.data == trips
        assert_allclose(x.data, np.full((2, 3), start / 2**trips))


@pytest.mark.parametrize(("cond", "factor"), [(np.int32(2), 2), (0.0, -1), ([0], 2), (False, -1)])
def test_if_goes_by_the_vendors_idea_of_truth(cond, factor):
    arms = built(lambda x: x * 2.0, 1), built(es.Neg, 1)
    graph = built(lambda c, x: es.If(c, [x], 1, *arms), 2)
    assert_allclose(run(graph, cond, X)[0], X * factor)


@pytest.mark.parametrize("is_ordered", [True, False])
def test_a_control_edge_puts_a_read_of_a_variable_after_its_assignment(is_ordered):
    builder = GraphBuilder()
    x, total = builder.create_input(0), builder.create_variable(0, "total").set_shape([2, 3])
    added = es.Assign(total, total + x)
    with control_dependency_scope([added] * is_ordered):
        read = total * 1.0
    (session := Session()).add_graph(0, builder.build_and_reset([read]))
    for runs in range(3):
        assert_allclose(session.run_graph(0, [tensor(X)])[0].data, X * (runs + is_ordered), 1e-6)


def test_control_edges_order_launches_and_may_not_close_a_cycle():
    model = parse(
        "g (float[32,32] x, float[64] z) => (a, b) { [one] a = MatMul (x, x) [two] b = Exp (z) }"
    )
    edges = [("two", "one")]

    @graph_pass
    def order(graph):
        for names in edges:
            graph.add_control_edge(*map(graph.find_node_by_name, names))

    assert [k.nodes for k in tvm_ascend.compile(model).profile().kernels] == [("two",), ("one",)]
    edges.append(("one", "two"))
    with pytest.raises(AscendError, match="cycle through the nodes 'one', 'two'"):
        tvm_ascend.compile(model)


def test_passes_find_a_built_graph_as_it_was_spelled_and_ours_find_it_in_onnx():
    seen = {}

    def outputs(x, y):
        with attr_scope({"_label": "left", "rank": 2}):
            return es.ConcatV2([es.Identity(x), y], 0, N=2)

    def look(graph):
        node = graph.find_node_by_name("ConcatV2")
        seen["theirs"] = types(graph), node.get_attr("_label"), node.get_attr("rank")

    graph_pass(look, PassStage.AFTER_INFER_SHAPE)

    @custom_pass("Ours", stage=Stage.AFTER_INFER_SHAPE)
    def ours(graph, context):
        seen["ours"] = [node.op_type for node in graph.nodes()]

    assert_allclose(run(built(outputs, 2), X, Y)[0], np.vstack([X, Y]))
    assert seen["theirs"] == (["Identity", "ConcatV2"], "left", 2)
    assert seen["ours"] == ["Data", "Data", "Concat", "NetOutput"]


def test_a_saved_graph_runs_from_its_file(tmp_path):
    halving().save_to_air(path := tmp_path / "loop.air")
    (again := Graph()).load_from_air(path)
    assert run(again, np.float32([[4.0]]), 0)[1] == 3
    builder = GraphBuilder()
    x = builder.create_input(0, name="x", shape=[-1, 3])
    builder.build_and_reset([es.Relu(x) + [1.0, 2.0, 3.0]]).save_to_air(path)  # noqa: RUF005
    assert_allclose(tvm_ascend.compile(path).run({"x": X})["output0"], X.clip(0) + [1, 2, 3], 1e-6)  # noqa: RUF005
    for old, new, cause in (
        ('"version": 1', '"version": 2', "version 2"),
        ("[[0", "[[9", "damaged"),
    ):
        (broken := tmp_path / "broken").write_text(path.read_text().replace(old, new))
        with pytest.raises(AscendError, match=cause):
            tvm_ascend.compile(broken)


def test_dumps_on_request_stay_in_their_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in DumpFormat:
        halving().dump_to_file(kind, "../loop")
    names = ["ge_onnx_00000_.._loop.pbtxt", "ge_proto_00000_.._loop.txt"]
    assert sorted(os.listdir()) == [*names, "ge_readable_00000_.._loop.txt"]
    (loop,) = onnx.load(names[0], "textproto").graph.node
    assert [attr.g.node[0].op_type for attr in loop.attribute if attr.g.node] == [
        "ReduceSum",
        "Mul",
    ]


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda b, x: run(b.build_and_reset([x + 1.0]), X[:1]), r"float32\[2, 3\], and was given"),
        (lambda b, x: run(b.build_and_reset([x + 1.0])), "has 1 inputs, and was given 0"),
        (lambda b, x: x + GraphBuilder().create_input(0), "two graph builders"),
        (lambda b, x: b.build_and_reset([x + b.create_input(2)]), r"numbered \[0, 2\]"),
        (lambda b, x: (b.build_and_reset([x]), es.Relu(x)), "has built its graph"),
        (lambda b, x: es.LeakyRelu(x, negative_slope="a"), "'negative_slope' of LeakyRelu"),
        (lambda b, x: Session({"ge.socVersion": "Z80"}).add_graph(0, Graph()), "Z80"),
        (lambda b, x: Session({"ge.exec.precision_mode": "fp61"}).add_graph(0, Graph()), "fp61"),
        (
            lambda b, x: run(b.build_and_reset(es.If(x, [x], 2, *[built(es.Neg, 1)] * 2)), X),
            "2 outputs, its then_branch 1",
        ),
        (lambda b, x: Session().run_graph(3, []), "has no graph 3"),
    ],
)
def test_misuse_is_a_runtime_error_that_names_the_cause(act, cause):
    builder = GraphBuilder()
    with pytest.raises(RuntimeError, match=cause):
        act(builder, builder.create_input(0, shape=[2, 3]))


def test_an_input_in_a_packed_format_is_not_misread():
    def graph():
        return built(lambda x: es.Relu(x.set_format(Format.FORMAT_FRACTAL_NZ)), 1)

    with pytest.warns(UserWarning, match="too few axes for FRACTAL_NZ"):
        assert_allclose(run(graph(), X)[0], X.clip(0))
    with pytest.raises(GeError, match="is FRACTAL_NZ"):
        run(graph(), normal(1, 1, 16, 16))


def test_a_name_that_we_lack_says_so():
    for owner, name in ((ge, "pyatc"), (Session(), "register_external_allocator"), (es, "Relu7")):
        with pytest.raises(AttributeError, match=f"tvm-ascend.* has no .*'{name}'"):
            getattr(owner, name)


def test_a_sessions_options_choose_the_precision():
    graph, x = built(lambda x: x + 1.0, 1), np.float32([1e-4])
    (session := Session({"ge.exec.precision_mode": "force_fp16"})).add_graph(0, graph)
    assert session.run_graph(0, [tensor(x)])[0].data == [1.0]
    assert run(graph, x)[0] > 1


def test_a_pass_reads_the_options_of_the_session():
    seen = []

    @register_fusion_pass(**EARLY)
    class Asks(passes.FusionBasePass):
        def run(self, graph, context):
            seen.append(context.get_option_value("my.rule"))

    (session := Session({"my.rule": "on"})).add_graph(0, built(es.Neg, 1))
    session.run_graph(0, [tensor(X)])
    assert seen == ["on"]
    with pytest.raises(GeError, match=r"'my\.rule' is not set"):
        run(built(es.Neg, 1), X)


class ToGemm(passes.PatternFusionPass):
    @pattern
    def product(self, inputs):
        return es.BatchMatMulV2(*inputs[:2]) + inputs[2]

    def replacement(self, inputs):
        return es.GEMM(*inputs[:3], 1.0, 1.0)


def test_a_pattern_is_replaced_and_the_users_names_survive():
    register_fusion_pass(**EARLY)(ToGemm)
    assert "1 × added GEMM" in checked(dense(), "Mine")
    kernels = tvm_ascend.compile(dense()).profile().kernels
    assert {"product", "bias"} <= {node for kernel in kernels for node in kernel.nodes}


def test_a_pass_that_changes_nothing_says_so_and_why():
    register_fusion_pass(**EARLY)(ToGemm)
    text = checked(parse("g (float[4,4] x) => (y) { y = Add (x, x) }"), "Mine")
    assert "It changed nothing" in text and "the model has no BatchMatMulV2" in text
    shared = parse("g (float[4,4] x) => (y, m) { m = MatMul (x, x) [sum] y = Add (m, x) }")
    assert "at 'sum': node 'NetOutput' (NetOutput) also reads 'm'" in checked(shared, "Mine")


@pytest.mark.parametrize(
    ("options", "node", "count"),
    [
        (["const_value"], "y = Mul (r, one)", 1),
        (["const_value"], "y = Mul (r, two)", 0),
        ([], "y = Mul (r, x)", 0),
        (["ir_attr"], "s = LeakyRelu <alpha=0.3> (x) y = Mul (s, one)", 0),
        (["ir_attr"], "y = Mul (r, one)", 1),
    ],
)
def test_matcher_options_compare_constants_and_attributes(options, node, count):
    config, captured = passes.PatternMatcherConfigBuilder(), []
    for option in options:
        getattr(config, f"enable_{option}_match")()

    @register_fusion_pass(**EARLY)
    class TimesOne(passes.PatternFusionPass):
        def __init__(self):
            super().__init__(config.build())

        def patterns(self):
            builder = GraphBuilder()
            leaky = es.LeakyRelu(builder.create_input(0), negative_slope=0.1)
            one = es.Identity(builder.create_scalar_float(1.0))
            return [passes.Pattern(builder.build_and_reset([leaky * one])).capture_tensor(leaky)]

        def replacement(self, match):
            captured.append(match.get_captured_tensor(0).node.name)
            return built(lambda x: es.LeakyRelu(x, negative_slope=0.1), 1)

    text = f"g (float[4,4] x) => (y) {{ [leaky] r = LeakyRelu <alpha=0.1> (x) {node} }}"
    checked(parse(text, one=np.float32(1), two=np.float32(2)), "Mine")
    assert captured == ["leaky"] * count


def test_a_pattern_of_two_outputs_and_a_users_operator():
    register(OpDef("Twice", [Port("x")], [Port("y", follow="x")], formula=lambda _, x: x + x))

    @register_fusion_pass(**EARLY)
    class Both(passes.PatternFusionPass):
        @pattern
        def both(self, inputs):
            return es.Abs(inputs[0]), inputs[0] + inputs[0]

        def replacement(self, inputs, match_result):
            return es.Maximum(inputs[0], es.Neg(inputs[0])), es.Twice(inputs[0])

    text = "g (float[4] x, float[4] z) => (a, b, c) { a = Abs (x) b = Add (z, z) c = Add (x, x) }"
    assert "1 × added Twice" in checked(parse(text), "Mine")


def test_a_pattern_that_matches_its_own_replacement_ends_in_an_error():
    @register_fusion_pass(**EARLY)
    class Endless(passes.PatternFusionPass):
        @pattern
        def relu(self, inputs):
            return es.Relu(inputs[0])

        def replacement(self, inputs):
            return es.Relu(inputs[0])

    with pytest.raises(AscendError, match="keeps matching its replacement"):
        tvm_ascend.compile(dense())


@pytest.mark.parametrize("stage", PassStage)
def test_a_decompose_pass_reaches_into_branches_at_every_stage(stage):
    @passes.register_decompose_pass(name="Mine", stage=stage, op_types=["Tanh"])
    class BySigmoid(passes.DecomposePass):
        def meet_requirements(self, node, context):
            assert GeUtils.check_node_support_on_aicore(node) == (True, "")
            return node.get_input_desc(0).get_data_type() == DataType.DT_FLOAT

        def replacement(self, node):
            graph = built(lambda x: es.Sigmoid(x * 2.0) * 2.0 - 1.0, 1)
            passes.infer_shape(graph, node)
            assert graph.get_all_nodes()[-2].get_output_desc(0).get_shape() == [4]
            return graph

    model = parse("""g (float[4] x) => (y) {
        s = ReduceSum <keepdims=0> (x)  c = Equal (s, s)  e = Exp (x)
        y = If (c) <then_branch = a () => (t) { t = Tanh (e) }, else_branch = b () => (n) { n = Neg (e) }>
    }""")  # noqa: E501
    assert "1 × removed Tanh" in checked(model, "Mine")


@pytest.mark.parametrize(
    ("op_type", "node", "outputs"),
    [
        ("Conv2D", "Conv (x, w)", lambda x, w: es.Conv2D(x, w, strides=[1] * 4, pads=[0] * 4)),
        (
            "LayerNorm",
            "LayerNormalization <epsilon=1e-7> (x, v, v)",
            lambda x, g, b: es.LayerNorm(x, g, b, begin_norm_axis=3, begin_params_axis=3),
        ),
    ],
)
def test_a_replacement_inherits_formats_and_may_have_all_outputs(op_type, node, outputs):
    @passes.register_decompose_pass(**EARLY, op_types=[op_type])
    class Again(passes.DecomposePass):
        def replacement(self, node):
            return built(outputs, node.get_inputs_size())

    model = parse(f"g (float[1,3,3,3] x) => (y) {{ y = {node} }}", w=normal(3, 3, 3, 3), v=X[0])
    assert f"1 × added {op_type}" in checked(model, "Mine")


def test_a_boundary_is_replaced_and_a_wrong_replacement_is_named():
    replacement = [built(lambda a, b, c: es.Relu(es.MatMul(a, b, c)), 3)]

    @graph_pass
    def fuse(graph):
        product, bias, relu = map(graph.find_node_by_name, ("product", "bias", "relu"))
        boundary = passes.SubgraphBoundary()
        for index, port in enumerate([(product, 0), (product, 1), (bias, 1)]):
            boundary.add_input(index, passes.SubgraphInput([port]))
        boundary.add_output(0, passes.SubgraphOutput(relu, 0))
        assert passes.can_fuse([product, bias]).ok and not passes.can_fuse([product, relu]).ok
        passes.SubgraphRewriter.replace(boundary, replacement[0])

    assert "1 × added MatMul" in checked(dense(), "fuse")
    replacement[0] = built(es.Relu, 1)
    with pytest.raises(AscendError, match="has 1 inputs, and what it is to replace has 3"):
        tvm_ascend.compile(dense())


def test_a_new_value_of_a_constant_input_changes_its_reader():
    @graph_pass
    def turn(graph):
        order, _ = graph.find_node_by_name("turn").get_in_data_nodes_and_port_indexes(1)
        order.set_attr("value", tensor([2, 1, 0]))

    model, x = (
        parse("g (float[2,2,2] x) => (y) { [turn] y = Transpose <perm=[1,0,2]> (x) }"),
        normal(2, 2, 2),
    )
    assert_allclose(tvm_ascend.compile(model).run({"x": x})["y"], x.T)


def test_asking_for_another_storage_format_keeps_the_values():
    @graph_pass
    def channels_last(graph):
        x, turn, relu = map(graph.find_node_by_name, ("x", "turn", "relu"))
        desc = x.get_output_desc(0)
        assert desc.get_format() == Format.FORMAT_NCHW
        x.update_output_desc(0, desc.set_format(Format.FORMAT_NHWC).set_shape([1, 3, 4, 2]))
        graph.remove_node(turn)
        graph.add_data_edge(x, 0, relu, 0)

    text = "g (float[1,2,3,4] x) => (y) { [turn] t = Transpose <perm=[0,2,3,1]> (x) [relu] y = Relu (t) }"  # noqa: E501
    assert "removed Transpose" in checked(parse(text), "channels_last")


def test_a_failing_pass_is_named_with_its_message():
    @register_fusion_pass(**EARLY)
    class Fails(passes.FusionBasePass):
        def run(self, graph, context):
            context.set_error_message("no way")
            return False

    with pytest.raises(AscendError, match="'Mine' failed: no way"):
        tvm_ascend.compile(dense())


def shell(script, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    own = {k: v for k, v in os.environ.items() if not k.startswith(("ASCEND_", "PYTHONPATH"))}
    env = own | {"PATH": path, "XDG_CACHE_HOME": str(folder / "a cache's")} | variables
    done = subprocess.run(
        ["sh", "-euc", script], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_manuals_examples_run_in_a_shell_that_has_asked_for_ge(tmp_path):
    for name, code in zip(
        ("fuse.py", "net.py"), re.findall(r"```python\n(.*?)```", PAGE, re.S), strict=True
    ):
        (tmp_path / name).write_text(code)
    onnx.save(dense(), tmp_path / "model.onnx")
    script = f"""
        {shlex.quote(sys.executable)} -c 'import importlib.util as u; assert not u.find_spec("ge")'
        eval "$(tvm-ascend env)"
        export ASCEND_GE_PY_PASS_PATH="$PWD/fuse.py"
        tvm-ascend run model.onnx --pass-summary
        python net.py
        test "$ASCEND_OPP_PATH" = "$ASCEND_HOME_PATH/opp"
    """
    toolkit = {"ASCEND_HOME_PATH": str(tmp_path), "ASCEND_OPP_PATH": str(tmp_path / "opp")}
    done = shell(script, tmp_path, **toolkit)
    assert "a CANN toolkit is set up" in done.stderr and "1 × added GEMM" in done.stderr
    assert "[[0.0, 3.0]]" in done.stdout


def test_a_real_toolkits_python_passes_are_not_loaded(tmp_path, monkeypatch):
    (package := tmp_path / "theirs").mkdir()
    (package / "__init__.py").write_text("from . import inner")
    (package / "inner.py").write_text("raise SystemExit('it was run')")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    monkeypatch.setenv("ASCEND_GE_PY_PASS_PATH", str(tmp_path))
    assert tvm_ascend.compile(dense()).output_names
    (mark := tmp_path / "include" / "tvm_ascend" / "cann.h").parent.mkdir(parents=True)
    mark.touch()
    with pytest.raises(AscendError, match="it was run"):
        tvm_ascend.compile(dense())


def test_a_plugin_that_fails_to_load_stops_the_build_and_does_not_spoil_the_import(
    tmp_path, monkeypatch
):
    (folder := tmp_path / "vendors" / "mine" / "custom_fusion_passes").mkdir(parents=True)
    (plugin := folder / "faulty.py").write_text("1 / 0")
    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path))
    mod, _ = relay.frontend.from_onnx(parse("g (float[2,3] x) => (y) { y = Elu (x) }"))
    with pytest.raises(AscendError, match=r"faulty\.py' failed to load"):
        tvm_ascend.compile(mod)
    plugin.unlink()
    (y,) = tvm_ascend.compile(mod).run({"x": X}).values()
    assert_allclose(y, np.where(X > 0, X, np.expm1(X)), 1e-4)
