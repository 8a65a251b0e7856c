// Graphs of ge::op classes. Each case prints a line that test_dialect.py checks. It defines CHECK.
#include <iostream>

#include "array_ops.h"
#include "elewise_calculation_ops.h"
#include "es_If.h"
#include "ge/es_graph_builder.h"
#include "ge/ge_api.h"
#include "graph/operator_factory.h"
#include "nn_calculation_ops.h"

using namespace ge;

namespace {

const std::map<AscendString, AscendString> kNoOptions;

Tensor Floats(const std::vector<float>& values, std::vector<int64_t> dims = {},
              Format format = FORMAT_ND) {
  if (dims.empty()) dims = {static_cast<int64_t>(values.size())};
  return *es::CreateTensor(values.data(), dims.data(), dims.size(), DT_FLOAT, format);
}

void Print(const char* label, Status status, const std::vector<Tensor>& tensors = {}) {
  std::string cause = GEGetErrorMsg();
  std::replace(cause.begin(), cause.end(), '\n', ' ');
  std::cout << label << ':' << (status == SUCCESS ? "" : " failed, " + cause);
  for (const Tensor& tensor : tensors) {
    const auto* values = reinterpret_cast<const float*>(tensor.GetData());
    for (size_t n = 0; n < tensor.GetSize() / sizeof(float); ++n) std::cout << ' ' << values[n];
  }
  std::cout << std::endl;
}

void Run(const char* label, Session& session, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs;
  const Status status = session.RunGraph(0, inputs, outputs);
  Print(label, status, outputs);
}

void Run(const char* label, const Graph& graph, const std::vector<Tensor>& inputs) {
  Session session(kNoOptions);
  if (session.AddGraph(0, graph) != SUCCESS) return Print(label, FAILED);
  Run(label, session, inputs);
}

void LateEdits() {
  Graph graph("late");
  op::Data x("x");
  op::LeakyRelu leaky("leaky");
  CHECK(!graph.AddOp(x) && !graph.AddOp(leaky) && !graph.AddOp(op::Relu("unconnected")));
  leaky.set_input_x(x).set_attr_negative_slope(0.5f);
  graph.SetInputs({x}).SetOutputs({leaky});
  Run("edited after AddOp", graph, {Floats({-2, 2})});
  leaky.set_input_x(op::Muls("twice").set_input_x(x).set_attr_value(2));
  leaky.set_attr_negative_slope(0.125f);
  Run("edited after SetOutputs", graph, {Floats({-2, 2})});
}

void Inputs() {
  op::Data x("x"), y("y");
  Graph swapped("swapped"), mixed("mixed");
  swapped.SetOutputs({op::Sub("sub").set_input_x1(x).set_input_x2(y)}).SetInputs({y, x});
  Run("outputs before inputs", swapped, {Floats({1}), Floats({10})});
  const auto three = op::Const("three").set_attr_value(Floats({3}));
  const auto less = op::Sub("less").set_input_x1(x).set_input_x2(three);
  mixed.SetInputs({x, three, y}).SetOutputs({op::Add("add").set_input_x1(less).set_input_x2(y)});
  Run("constant among inputs", mixed, {Floats({1}), Floats({10})});
}

void Formats() {
  op::Data x("x");
  const auto filter = op::Const().set_attr_value(Floats({1, 2, 3, 4}, {1, 1, 2, 2}, FORMAT_HWCN));
  CHECK(filter.get_attr_value().GetFormat() == FORMAT_HWCN);
  auto conv = op::Conv2D("conv").set_input_x(x).set_input_filter(filter);
  conv.set_attr_strides({1, 1, 1, 1}).set_attr_pads({0, 0, 0, 0}).set_attr_data_format("NCHW");
  Graph graph("formats"), copy;
  CHECK(!copy.CopyFrom(graph.SetInputs({x}).SetOutputs({conv})) && copy.GetName() == "formats");
  Run("filter in HWCN", graph, {Floats({1, 10}, {1, 2, 1, 1})});
  Run("copied filter in HWCN", copy, {Floats({1, 10}, {1, 2, 1, 1})});
}

void Tensors() {
  Tensor first = Floats({2});
  const Tensor second = first, clone = first.Clone();
  first.SetData(Floats({7}).GetData(), sizeof(float));
  first.SetFormat(FORMAT_NCHW);
  CHECK(second.GetFormat() == FORMAT_NCHW && clone.GetFormat() == FORMAT_ND);
  CHECK(!op::Const().set_attr_value(Floats({0})).GetAttr("value", first));
  Print("shared tensor", SUCCESS, {second});
  Print("cloned tensor", SUCCESS, {clone});
}

void Outputs() {
  op::Data x("x");
  Tensor two(TensorDesc(Shape(), FORMAT_ND, DT_INT32), std::vector<uint8_t>{2, 0, 0, 0});
  auto top = op::TopKV2("top").set_input_x(x).set_input_k(op::Const().set_attr_value(two));
  top.set_attr_largest(false);
  const auto back = op::Abs("back").set_input_x(top, "values");
  Graph named("named"), wrong("wrong");
  named.SetInputs({x}).SetOutputs(
      std::vector<std::pair<Operator, std::vector<size_t>>>{{back, {0}}});
  named.SetOutputs(std::vector<std::pair<Operator, std::string>>{{back, ""}});
  named.SetOutputs({{top, "values"}});
  Run("outputs by name", named, {Floats({9, 11, 5})});
  wrong.SetInputs({x}).SetOutputs({{top, "nope"}});
  Run("bad output name", wrong, {Floats({9, 11, 5})});
}

void Targets() {
  op::Data x("x");
  op::Variable kept("kept");
  kept.update_output_desc_y(TensorDesc(Shape({1})));
  Graph graph("targets");
  graph.SetInputs({kept, x}).SetOutputs({op::Neg("negated").set_input_x(x)});
  graph.SetTargets({op::Assign("assign").set_input_ref(kept).set_input_value(x)});
  Session session(kNoOptions);
  std::vector<Tensor> tensors;
  CHECK(!session.AddGraph(0, graph) && !session.RunGraph(0, {Floats({3})}, tensors));
  const Status status = session.GetVariables({"kept"}, tensors);
  Print("target", status, tensors);
}

void Failures() {
  op::Data x("x");
  const auto bias = op::Const("bias").set_attr_value(Floats({5}));
  auto product = op::MatMul("product").set_input_x1(x).set_input_x2(x).set_input_bias(bias, "nope");
  Graph unlinked("unlinked"), late("late");
  CHECK(!unlinked.SetInputs({x}).SetOutputs({product}).IsValid());
  Run("bad optional link", unlinked, {Floats({2}, {1, 1})});
  auto sum = op::AddN("sum").create_dynamic_input_x(1).set_dynamic_input_x(0, x).set_attr_N(1);
  CHECK(late.SetInputs({x}).SetOutputs({sum}).IsValid());
  sum.create_dynamic_input_x(2);
  Run("late dynamic port", late, {Floats({2})});
}

void Copies() {
  op::Data x("x");
  auto leaky = op::LeakyRelu("leaky").set_input_x(x).set_attr_negative_slope(0.5f);
  Graph graph("original"), copy("copy");
  CHECK(!graph.AddOp(x) && !graph.AddOp(leaky));
  graph.SetInputs({x}).SetOutputs({leaky});
  Session session(kNoOptions);
  CHECK(!copy.CopyFrom(graph) && copy.GetName() == "copy" && !session.AddGraphWithCopy(0, graph));

  std::vector<AscendString> names;
  std::vector<Operator> sources;
  Operator found;
  CHECK(!graph.GetAllOpName(names) && names == std::vector<AscendString>({"leaky", "x"}));
  CHECK(!graph.FindOpByType("Data", sources) && sources.size() == 1);
  CHECK(graph.FindOpByName("nope", found) && !graph.FindOpByName("leaky", found));
  found.SetAttr("negative_slope", 0.75f);
  Run("found operator", graph, {Floats({-4})});
  CHECK(!graph.FindNodeByName("leaky")->SetAttr("negative_slope", 1.0f));
  Run("edited original", graph, {Floats({-4})});
  Run("copy", copy, {Floats({-4})});
  Run("added with a copy", session, {Floats({-4})});
  Print("operators of a copy", copy.GetAllOpName(names));
}

void CopiedBranches() {
  const auto times = [](float factor) {
    es::EsGraphBuilder builder("branch");
    const auto x = builder.CreateInput(0);
    return builder.BuildAndReset({x * builder.CreateConstV2<float>({factor}, {1}, DT_FLOAT)});
  };
  es::EsGraphBuilder builder("choice");
  const auto y = es::If(builder.CreateScalar(0), {builder.CreateInput(0)}, 1, times(2), times(-3));
  Graph copy;
  CHECK(!copy.CopyFrom(*builder.BuildAndReset(y)));
  Run("copied branches", copy, {Floats({2})});
}

void Factory() {
  CHECK(OperatorFactory::IsExistOp("Conv2D") && !OperatorFactory::IsExistOp("Conv"));
  CHECK(OperatorFactory::CreateOperator("a", "Nope").IsEmpty());
  Operator x = OperatorFactory::CreateOperator("x", "Data");
  Operator seven = OperatorFactory::CreateOperator("seven", "Const").SetAttr("value", Floats({7}));
  Operator sub = OperatorFactory::CreateOperator("sub", "Sub");
  CHECK(sub.GetInputsSize() == 2 && sub.GetOutputsSize() == 1);
  Graph graph("factory");
  graph.SetInputs({x}).SetOutputs({sub.SetInput("x1", seven).SetInput(1, x, 0)});
  Run("factory", graph, {Floats({2})});
}

void BuiltAhead() {
  op::Data x("x");
  const auto ones = op::Const("ones").set_attr_value(Floats({1, 1}));
  Graph graph("ahead");
  graph.SetInputs({x}).SetOutputs({op::Add("add").set_input_x1(x).set_input_x2(ones)});
  Session session(kNoOptions);
  CHECK(!session.AddGraph(0, graph) && !session.BuildGraph(0, {Tensor(TensorDesc(Shape({2})))}));
  Run("built ahead", session, {Floats({-1, 1})});
  Print("built for a conflict", session.BuildGraph(0, {Tensor(TensorDesc(Shape({3})))}));
}

}  // namespace

int main() {
  for (auto run : {LateEdits, Inputs, Formats, Tensors, Outputs, Targets, Failures, Copies,
                   CopiedBranches, Factory, BuiltAhead}) {
    run();
  }
}
