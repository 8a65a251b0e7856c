"""C++ in the vendor's dialect, built as its CMake projects are."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tvm_ascend
from op_strategies import Attr, OpDef, Port, register
from relay_passes import load_plugin, unregister_pass
from relay_passes.custom.plugins import active_passes
from tests.custom_ops import own_registry  # noqa: F401
from tests.relay_passes.custom.conftest import no_custom_passes  # noqa: F401
from tests.small_models import dense, normal, parse
from tests.tvm_ascend.cann.compiler import build as compiled
from tests.tvm_ascend.cann.dialect import built, checked, tensor
from tests.tvm_ascend.cann.test_ge import shell
from tvm_ascend import AscendError
from tvm_ascend.cann.stand_ins.ge.es import all as ops
from tvm_ascend.cann.stand_ins.ge.session import Session

CHECK = "#define CHECK(condition) if (!(condition)) throw std::runtime_error(#condition)\n"
CLASSIC = Path(__file__).with_name("classic.cc")
PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(mine CXX)
set(CMAKE_CXX_STANDARD 17)
set(home "$ENV{ASCEND_HOME_PATH}")
add_compile_options(-Wall -Wextra -Werror -D_GLIBCXX_USE_CXX11_ABI=0)
list(APPEND CMAKE_MODULE_PATH "${home}/include/ge/cmake")
find_package(GenerateEsPackage REQUIRED)
add_library(proto SHARED EXCLUDE_FROM_ALL proto.cc)
add_es_library_and_whl(
  ES_LINKABLE_AND_ALL_TARGET es_mine OPP_PROTO_TARGET proto OUTPUT_PATH ${CMAKE_BINARY_DIR}/out)
find_library(runner ge_runner PATHS "${home}/lib64" REQUIRED)
include_directories("${home}/opp/built-in/op_proto/inc")
add_library(passes SHARED passes.cc)
add_executable(program program.cc)
add_executable(classic classic.cc)
target_link_libraries(passes PRIVATE es_mine graph register)
target_link_libraries(program PRIVATE es_mine ${runner})
target_link_libraries(classic PRIVATE es_mine ${runner})
"""
PROTO = """
#include "graph/operator_reg.h"
namespace ge {
REG_OP(Scaled).INPUT(x, TensorType::ALL()).OUTPUT(y, TensorType::ALL()).ATTR(by, Float, 1.0)
    .OP_END_FACTORY_REG(Scaled)
}
"""
PASSES = r"""
#include "all_ops.h"
#include "es_all_ops.h"
#include "es_mine_ops.h"
#include "ge/fusion/pass/decompose_pass.h"
#include "ge/fusion/pass/pattern_fusion_pass.h"
#include "ge/ge_utils.h"
using namespace ge;
using namespace ge::fusion;

class Doubles : public PatternFusionPassV2 {
 public:
  Doubles() : PatternFusionPassV2(PatternMatcherConfigBuilder().EnableConstValueMatch().Build()) {}

 protected:
  std::vector<PatternUniqPtr> Patterns() override {
    es::EsGraphBuilder builder("doubles");
    const auto product = builder.CreateInput(0) * 2.0f;
    std::vector<PatternUniqPtr> patterns;
    patterns.push_back(std::make_unique<Pattern>(std::move(*builder.BuildAndReset({product}))));
    patterns[0]->CaptureTensor({*product.GetProducer(), 0});
    return patterns;
  }
  bool MeetRequirements(const std::unique_ptr<MatchResult>& match, CustomPassContext&) override {
    NodeIo product;
    AscendString name;
    CHECK(match->GetCapturedTensor(0, product) == SUCCESS && match->GetMatchedNodes().size() == 2);
    CHECK(match->GetCapturedTensor(1, product) != SUCCESS);
    return product.node.GetName(name) == SUCCESS && name != "spared";
  }
  GraphUniqPtr Replacement(const std::unique_ptr<MatchResult>& match, CustomPassContext&) override {
    es::EsGraphBuilder builder("scaled");
    auto graph = builder.BuildAndReset({es::Scaled(builder.CreateInput(0), 2.0f)});
    CHECK(InferShapeUtil::InferShape(*graph, *match->ToSubgraphBoundary()) == SUCCESS);
    return graph;
  }
};
REG_FUSION_PASS(Doubles).Stage(CustomPassStage::kAfterInferShape);

class SplitsBias : public DecomposePass {
 public:
  using DecomposePass::DecomposePass;

 protected:
  GraphUniqPtr Replacement(const GNode& conv) override {
    std::vector<int64_t> strides, pads;
    int32_t port = 0;
    TensorDesc desc;
    bool is_supported = false;
    AscendString why;
    CHECK(conv.GetAttr("strides", strides) == SUCCESS && conv.GetAttr("pads", pads) == SUCCESS);
    CHECK(conv.GetInputIndexByName("bias", port) == SUCCESS && port == 2);
    CHECK(conv.GetInputDesc(1, desc) == SUCCESS && desc.GetFormat() == FORMAT_NCHW);
    CHECK(GeUtils::CheckNodeSupportOnAicore(conv, is_supported, why) == SUCCESS && is_supported);
    es::EsGraphBuilder builder("apart");
    auto [x, filter, bias] = builder.CreateInputs<3>();
    const auto y = es::Conv2D(x, filter, nullptr, nullptr, strides, pads, {1, 1, 1, 1}, 1, "NCHW");
    return builder.BuildAndReset({es::BiasAdd(y, bias, "NCHW")});
  }
};
REG_DECOMPOSE_PASS(SplitsBias, {"Conv2D", "Conv2DV2"})
    .Stage(CustomPassStage::kAfterOriginGraphOptimize);

class Broken : public DecomposePass {
 public:
  using DecomposePass::DecomposePass;

 protected:
  GraphUniqPtr Replacement(const GNode&) override {
    es::EsGraphBuilder builder("broken");
    return builder.BuildAndReset({builder.CreateInput(0) + builder.CreateConst<float>({1}, {3})});
  }
};
REG_DECOMPOSE_PASS(Broken, {"Relu"});

// In the first branch of an If, -x becomes x - 2x.
static Status Links(GraphPtr& graph, CustomPassContext&) {
  GraphPtr branch;
  CHECK(graph->FindNodeByName("choice")->GetSubgraph(0, branch) == SUCCESS);
  CHECK(branch->GetParentNode() != nullptr && graph->GetParentGraph() == nullptr);
  GNode old = *graph->FindNodeByName("negate");
  auto [x, output] = old.GetInDataNodesAndPortIndexs(0);
  auto [reader, port] = old.GetOutDataNodesAndPortIndexs(0)[0];
  auto twice = op::Muls("twice").set_attr_value(2);
  GNode difference = branch->AddNodeByOp(op::Sub("difference").set_input_x2(twice));
  GNode product = branch->AddNodeByOp(twice);
  CHECK(product.SetAttr("_mark", std::vector<AscendString>{"a", "b"}) == SUCCESS);
  return branch->AddDataEdge(*x, output, product, 0) |
         branch->AddDataEdge(*x, output, difference, 0) |
         branch->AddDataEdge(product, 0, difference, 1) | branch->RemoveNode(old) |
         branch->AddDataEdge(difference, 0, *reader, port);
}
REGISTER_CUSTOM_PASS("Links").CustomPassFn(Links);

static Status Streams(const ConstGraphPtr& graph, StreamPassContext& context) {
  const GNode node = graph->GetDirectNode()[1];
  CHECK(context.SetStreamId(node, context.AllocateNextStreamId()) == SUCCESS);
  return context.GetStreamId(node) == 1 ? SUCCESS : FAILED;
}
REGISTER_CUSTOM_PASS("Streams").CustomAllocateStreamPassFn(Streams);

static Status Options(GraphPtr& graph, CustomPassContext& context) {
  AscendString slope;
  CHECK(context.GetOptionValue("my.absent", slope) != SUCCESS);
  CHECK(context.GetOptionValue("my.slope", slope) == SUCCESS);
  CHECK(OperatorFactory::IsExistOp("Scaled"));
  return graph->GetDirectNode()[1].SetAttr("negative_slope", std::stof(slope.GetString()));
}
REGISTER_CUSTOM_PASS("Options").CustomPassFn(Options);
"""
PROGRAM = r"""
#include <iostream>
#include "all_ops.h"
#include "es_BatchNorm.h"
#include "es_If.h"
#include "es_Less.h"
#include "es_ReduceMaxD.h"
#include "es_Split.h"
#include "es_While.h"
#include "ge/ge_api.h"
using namespace ge;
using namespace ge::es;

static Status Run(const char* label, const Graph& graph, const std::vector<float>& x) {
  Session session(std::map<AscendString, AscendString>{});
  const int64_t dims[] = {2, 2};
  std::vector<Tensor> outputs;
  if (session.AddGraph(1, graph) != SUCCESS) return FAILED;
  if (session.RunGraph(1, {*CreateTensor(x.data(), dims, 2, DT_FLOAT)}, outputs)) return FAILED;
  std::cout << label;
  for (const Tensor& output : outputs) {
    const auto* values = reinterpret_cast<const float*>(output.GetData());
    for (size_t n = 0; n < output.GetSize() / sizeof(float); ++n) std::cout << ' ' << values[n];
  }
  std::cout << std::endl;
  return SUCCESS;
}

template <class Outputs>
static std::unique_ptr<Graph> Built(Outputs outputs) {
  EsGraphBuilder builder("built");
  return builder.BuildAndReset(outputs(builder, builder.CreateInput(0, "x")));
}
#define BUILT(...) \
  Built([]([[maybe_unused]] EsGraphBuilder& b, EsTensorHolder x) \
        -> std::vector<EsTensorHolder> { __VA_ARGS__; })

int main() {
  CHECK(GEInitialize({{"ge.socVersion", "Ascend910B2"}}) == SUCCESS);
  const std::vector<float> x = {1, 2, 3, 6};
  CHECK(!Run("norm", *BUILT(
    const auto one = b.CreateVector(std::vector<float>{1, 1});
    return {BatchNorm(x, one, one, nullptr, nullptr, 0.0f).y}), x));
  const auto loop = BUILT(
    auto cond = BUILT(return {Less(ReduceMaxD(x, {0, 1}), 40.0f)});
    const auto last = While({x}, 1, std::move(cond), BUILT(return {x * 2.0f}));
    return If(b.CreateScalar(0), last, 2, BUILT(return {x, x}), BUILT(return Split(1, x, 2, 2))));
  CHECK(!Run("loop", *loop, x));
  CHECK(!loop->DumpToFile(Graph::DumpFormat::kOnnx, "loop") && !loop->SaveToFile("loop.json"));

  auto data = op::Data("x").set_attr_index(0);
  auto product = op::MatMul("product").set_input_x1(data).set_input_x2(data);
  product.set_attr_transpose_x2(true);
  Graph classic("classic");
  classic.SetInputs({data}).SetOutputs({op::Neg("negated").set_input_x(product)});
  CHECK(!Run("classic", classic, x));

  const auto broken = BUILT(return {x + b.CreateConst<float>({1}, {3})});
  CHECK(!broken->IsValid() && Run("broken", *broken, x));
  CHECK(GEGetErrorMsg().find("4 bytes do not make a tensor float32[3]") != std::string::npos);
  return GEFinalize();
}
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dialect")
    files = {"CMakeLists.txt": PROJECT, "proto.h": PROTO, "proto.cc": '#include "proto.h"\n'}
    sources = {"passes.cc": PASSES, "program.cc": PROGRAM, "classic.cc": CLASSIC.read_text()}
    for name, text in (files | {name: CHECK + text for name, text in sources.items()}).items():
        (folder / name).write_text(text)
    script = 'eval "$(tvm-ascend env)"; cmake -S . -B build; cmake --build build'
    shell(script, folder, XDG_CACHE_HOME=str(folder / "a cache"))
    return folder / "build"


def only(name, build):
    load_plugin(build / "libpasses.so")
    for other in {declared.name for declared in active_passes()} - {name}:
        unregister_pass(other)


def test_a_pattern_pass_with_options_captures_and_a_users_operator(build):
    ports = [Port("x")], [Port("y", follow="x")]
    register(
        OpDef("Scaled", *ports, attrs=[Attr("by", "float", 1.0)], formula=lambda a, x: x * a["by"])
    )
    only("Doubles", build)
    text = "g (float[8] x) => (y) { a = Mul (x, two) b = Mul (a, three) [spared] y = Mul (b, two) }"
    found = checked(parse(text, two=np.float32(2), three=np.float32(3)), "Doubles")
    assert "1 × added Scaled" in found and "at 'spared': MeetRequirements returned false" in found


def test_a_decompose_pass_finds_a_convolution_with_its_bias(build):
    only("SplitsBias", build)
    text = "g (float[1,3,8,8] x) => (y) { y = Conv <strides=[2,1], pads=[1,0,0,1]> (x, w, b) }"
    assert "added BiasAdd" in checked(parse(text, w=normal(4, 3, 3, 3), b=normal(4)), "SplitsBias")


def test_a_replacement_that_could_not_be_built_gives_the_cause(build):
    only("Broken", build)
    with pytest.raises(AscendError, match=r"(?s)'Broken' failed.*4 bytes do not make a tensor"):
        tvm_ascend.compile(dense())


def test_linked_operators_are_added_once_inside_a_branch(build):
    only("Links", build)
    model = parse("""g (float[4] x) => (y) {
        s = ReduceSum <keepdims=0> (x)  c = Equal (s, s)  e = Exp (x)
        [choice] y = If (c) <
            then_branch = a () => (n) { [negate] n = Neg (e) },
            else_branch = b () => (t) { t = Tanh (e) }>
    }""")
    found = checked(model, "Links")
    assert "1 × added Muls" in found and "1 × added Sub" in found


def test_a_stream_pass_runs_and_is_told_that_there_is_one_stream(build):
    only("Streams", build)
    with pytest.warns(UserWarning, match="one stream"):
        assert "one stream" in checked(dense(), "Streams")


def test_a_pass_reads_the_options_of_its_session(build):
    register(OpDef("Scaled", [Port("x")], [Port("y", follow="x")]))
    only("Options", build)
    session = Session({"my.slope": "0.25"})
    session.add_graph(0, built(ops.LeakyRelu, 1))
    assert session.run_graph(0, [tensor(np.float32([-8, 3]))])[0].data == [-2, 3]


@pytest.fixture(scope="module")
def classic(build):
    done = subprocess.run([build / "classic"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(line.split(": ", 1) for line in done.stdout.splitlines())


@pytest.mark.parametrize(
    ("case", "values"),
    [
        ("edited after AddOp", "-1 2"),
        ("edited after SetOutputs", "-0.5 4"),
        ("outputs before inputs", "9"),
        ("constant among inputs", "8"),
        ("filter in HWCN", "31 42"),
        ("copied filter in HWCN", "31 42"),
        ("shared tensor", "7"),
        ("cloned tensor", "2"),
        ("outputs by name", "5 9"),
        ("target", "3"),
        ("found operator", "-3"),
        ("edited original", "-4"),
        ("copy", "-2"),
        ("added with a copy", "-2"),
        ("copied branches", "-6"),
        ("factory", "5"),
        ("built ahead", "0 2"),
    ],
)
def test_a_graph_of_operators_computes(classic, case, values):
    assert classic[case] == values


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("bad optional link", "could not be built. There is no output named 'nope'"),
        ("bad output name", "could not be built. There is no output named 'nope'"),
        ("late dynamic port", "could not be built. The dynamic port 'x' of 'sum'"),
        ("operators of a copy", "has nodes, and no operators"),
        ("built for a conflict", "Add"),
    ],
)
def test_a_graph_of_operators_fails_with_the_cause(classic, case, cause):
    assert classic[case].startswith("failed") and cause in classic[case]


def test_in_our_own_dialect_a_copied_tensor_is_independent(tmp_path):
    text = """#include "graph/graph.h"
    int main() {
      ge::Tensor first(ge::TensorDesc(), std::vector<uint8_t>{1}), second = first;
      second.GetData()[0] = 2;
      return first.GetData()[0];
    }"""
    assert subprocess.run([compiled(tmp_path / "a.cc", text)]).returncode == 1


def test_a_kernels_tensor_keeps_the_size_that_it_is_given(tmp_path):
    text = """#include "cpu_tensor.h"
    int main() {
      aicpu::Tensor y(tvm_ascend::List(aicpu::DT_FLOAT, std::vector<int>{4}, 0, true), {}, 0);
      y.SetDataSize(y.GetDataSize() - 4);
      return static_cast<int>(y.GetDataSize());
    }"""
    assert subprocess.run([compiled(tmp_path / "a.cc", text)]).returncode == 12


def test_a_program_builds_runs_dumps_and_saves_graphs(build):
    done = subprocess.run([build / "program"], cwd=build, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == ["norm 0 0 2 2", "loop 8 24 16 48", "classic -5 -15 -15 -45"]
    assert "tvm-ascend: error: 4 bytes" in done.stderr
    assert (build / "ge_onnx_00000_loop.pbtxt").is_file()
    assert (build / "out" / "whl" / "es_mine-1.0.0-py3-none-any.whl").is_file()
    halves = tvm_ascend.compile(build / "loop.json").run({"x": np.float32([[25, 1]])})
    assert_allclose(list(halves.values()), [[[50]], [[2]]])


def test_a_collective_operator_is_refused_by_name_with_the_flags_alone(tmp_path):
    (tmp_path / "a.cc").write_text(
        '#include "es_HcomAllReduce.h"\n'
        'auto y = ge::es::HcomAllReduce(ge::es::EsTensorHolder(), "sum");'
    )
    line = 'eval "c++ -std=c++17 -fsyntax-only a.cc $(tvm-ascend --cflags --cann)" || true'
    assert "HcomAllReduce is a collective operator" in shell(line, tmp_path).stderr
