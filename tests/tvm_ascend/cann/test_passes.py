import json
import warnings

import numpy as np
import pytest

import tvm_ascend
from op_strategies import OpDef, Port, register
from relay_passes import Graph, Stage, load_plugin
from relay_passes.custom.plugins import active_passes
from relay_passes.custom.stages import as_tvm_pass
from tests.custom_ops import own_registry  # noqa: F401
from tests.relay_passes.custom.conftest import no_custom_passes  # noqa: F401
from tests.tvm_ascend.cann.compiler import plugin
from tvm_ascend import AscendError
from tvm_ascend.tools.operators.es_generate import generate

PASSES = r"""
#include "all_ops.h"
#include "op_proto.h"
#include "register_custom_pass.h"
using namespace ge;
#define PASS(name) \
  static Status name(GraphPtr&, CustomPassContext&); \
  REGISTER_CUSTOM_PASS(#name).CustomPassFn(name).Stage(CustomPassStage::kAfterInferShape); \
  static Status name([[maybe_unused]] GraphPtr& graph, [[maybe_unused]] CustomPassContext& context)
#define CHECK(condition) if (!(condition)) throw std::runtime_error(#condition)

static Status Insert(GraphPtr& graph, const Operator& op) {
  GNode node = graph->AddNodeByOp(op), relu = *graph->FindNodeByName("relu");
  auto [x, output] = relu.GetInDataNodesAndPortIndexs(0);
  return graph->RemoveEdge(*x, output, relu, 0) | graph->AddDataEdge(*x, output, node, 0) |
         graph->AddDataEdge(node, 0, relu, 0);
}
PASS(Throws) { throw std::runtime_error("out of luck"); }
PASS(ThrowsInt) { throw 3; }
PASS(Fails) { context.SetErrorMessage("no way"); return -1; }
PASS(Unknown) { return Insert(graph, Operator("new", "Nonesuch")); }
PASS(Short) {
  const uint8_t byte = 0;
  graph->AddNodeByOp(op::Const().set_attr_value(Tensor(TensorDesc(Shape({4})), &byte, 1)));
  return GRAPH_SUCCESS;
}
PASS(Misdescribes) {
  return graph->FindNodeByName("relu")->UpdateOutputDesc(0, TensorDesc(Shape({5})));
}
PASS(Own) { return Insert(graph, op::CppTwice("twice")); }
PASS(Splits) {
  auto split = op::Split().set_attr_split({1, 2}).set_attr_axis(1);
  return Insert(graph, split.create_dynamic_output_y(2));
}
PASS(Keeps) {
  static GNode kept = graph->GetAllNodes()[0];
  AscendString name;
  return kept.GetName(name);
}
PASS(Reads) {
  GNode relu = *graph->FindNodeByName("relu"), empty;
  float alpha = 0;
  int64_t whole = 7;
  Tensor weights;
  AscendString name;
  CHECK(relu.GetAttr("alpha", alpha) == GRAPH_SUCCESS && alpha == 0.25f);
  CHECK(relu.GetAttr("alpha", whole) == GRAPH_FAILED && whole == 7 && !relu.HasAttr("beta"));
  CHECK(relu.GetInDataNodesAndPortIndexs(1).first == nullptr);
  CHECK(relu.GetInDataNodesAndPortIndexs(-1).first == nullptr);
  CHECK(empty.GetName(name) == GRAPH_FAILED && graph->FindNodeByName("none") == nullptr);
  CHECK(graph->FindNodeByName("add")->GetInputConstData(1, weights) == GRAPH_SUCCESS);
  CHECK(weights.GetSize() == 4 && *reinterpret_cast<const float*>(weights.GetData()) == 1.5f);
  return relu.SetAttr("alpha", 0.5f);
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("passes")
    port = {"param_type": "required", "format": ["ND"], "type": ["float"]}
    ports = {"input_desc": [{"name": "x", **port}], "output_desc": [{"name": "y", **port}]}
    (folder / "op.json").write_text(json.dumps([{"op": "CppTwice", **ports}]))
    generate(folder / "op.json", folder)
    return plugin(folder / "passes.cc", PASSES, "-s", "-Wl,--gc-sections")


def module():
    graph = Graph()
    x = graph.add_input("x", (2, 3))
    total = graph.add_node("Add", [x, 1.5], name="add")
    relu = graph.add_node("LeakyRelu", total.outputs, {"alpha": 0.25}, name="relu")
    graph.set_outputs({"y": relu.outputs[0]})
    return graph.to_module()


def run(library, name):
    load_plugin(library)
    (declared,) = (each for each in active_passes() if each.name == name)
    assert declared.stage is Stage.AFTER_INFER_SHAPE
    return as_tvm_pass(declared)(module())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Throws", "threw an exception: out of luck"),
        ("ThrowsInt", "threw an exception: it is no std::exception"),
        ("Fails", "returned the status -1: no way"),
        ("Unknown", "AddNodeByOp was refused: No operator of type 'Nonesuch'"),
    ],
)
def test_a_failure_names_the_pass_and_the_plugin(library, name, cause):
    with pytest.raises(
        AscendError, match=f"(?s)'{name}' failed: the plugin '.*passes.so'.*{cause}"
    ):
        run(library, name)


@pytest.mark.parametrize(
    ("name", "doubt"),
    [("Short", r"1 bytes do not make a tensor float32\[4\]"), ("Misdescribes", r"as float32\[5\]")],
)
def test_what_has_no_effect_is_warned_of(library, name, doubt):
    with pytest.warns(UserWarning, match=doubt):
        run(library, name)


def test_attributes_and_constants_are_read_and_set(library):
    assert Graph.from_module(run(library, "Reads")).find_node("relu").attrs["alpha"] == 0.5


def test_a_node_kept_from_an_earlier_run_is_refused(library):
    run(library, "Keeps")
    with pytest.raises(AscendError, match="status -1"):
        run(library, "Keeps")


def test_a_dynamic_output_has_the_count_that_was_asked_for(library):
    with pytest.raises(AscendError, match=r"broke the graph.*2, 1"):
        run(library, "Splits")


def test_a_pass_adds_a_users_operator(library):
    ports = [Port("x", ["float32"])], [Port("y", ["float32"])]
    register(OpDef("CppTwice", *ports, formula=lambda attrs, x: x + x))
    edited = run(library, "Own")
    assert Graph.from_module(edited).find_node("relu").inputs[0].producer.op_type == "CppTwice"


def test_another_version_and_a_truncated_file_are_refused_by_name(library, tmp_path):
    image = library.read_bytes()
    (tmp_path / "later.so").write_bytes(image.replace(b"header version 2;", b"header version 3;"))
    with pytest.raises(AscendError, match=r"later\.so.*header version 3.*has version 2"):
        load_plugin(tmp_path / "later.so")
    (tmp_path / "cut.so").write_bytes(image[:-5000])
    with pytest.raises(AscendError, match=r"cut\.so.*cut short"):
        load_plugin(tmp_path / "cut.so")


ONE = """
#include "register/register_custom_pass.h"
REGISTER_CUSTOM_PASS("Native1").CustomPassFn([](auto&, auto&) { return ge::SUCCESS; });
"""
FOREIGN = """
#include <stdio.h>
__attribute__((constructor)) static void touch(void) {{ fclose(fopen("{}", "w")); }}
"""


def test_vendor_folders_have_one_order_and_a_foreign_library_is_never_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path))
    (folder := tmp_path / "vendors/mine/custom_fusion_passes").mkdir(parents=True)
    image = plugin(folder / "b.cc", ONE).read_bytes()
    (folder / "d.so").write_bytes(image.replace(b"Native1", b"Native2"))
    foreign = plugin(folder / "cann.c", FOREIGN.format(tmp_path / "loaded"))
    for name in "ac":
        text = f"from relay_passes import custom_pass\ncustom_pass('{name}')(lambda g, c: None)"
        (folder / f"{name}.py").write_text(text)

    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        assert [each.name for each in active_passes()] == ["a", "Native1", "c", "Native2"]
        (folder / "b.so").write_bytes(image.replace(b"Native1", b"Native3"))  # as if rebuilt
        assert [each.name for each in active_passes()] == ["a", "Native3", "c", "Native2"]
        y = tvm_ascend.compile(module()).run({"x": np.ones((2, 3), "float32")})["y"]
    np.testing.assert_array_equal(y, 2.5)
    assert sum("cann.so' is skipped" in str(each.message) for each in seen) == 1
    with pytest.raises(AscendError, match="not built against"):
        load_plugin(foreign)
    assert not (tmp_path / "loaded").exists()
