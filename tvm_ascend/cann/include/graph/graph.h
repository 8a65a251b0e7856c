// The graph that a pass edits, or one that has been built. A copy is a handle of the same graph.
#pragma once

#include <functional>
#include <ostream>

#include "graph/gnode.h"
#include "graph/operator.h"
#include "tvm_ascend/assembly.h"
#if TVM_ASCEND_IS_CANN
#include "graph/operator_factory.h"
#include "tvm_ascend/host.h"
#endif

namespace ge {

class Graph {
 public:
  Graph() = default;
  explicit Graph(tvm_ascend::Remote self) : self_(self) {}
  Graph(tvm_ascend::Session session, int64_t handle) : self_(session, handle) {}

  graphStatus GetName(AscendString& name) const { return self_.Read(name, "name"); }
  const std::string& GetName() const {
    if (name_.empty()) self_.Read(name_, "name");
    return name_;
  }
  std::vector<GNode> GetDirectNode() const { return self_.Several<GNode>("nodes", false); }
  // Those of subgraphs too.
  std::vector<GNode> GetAllNodes() const { return self_.Several<GNode>("nodes", true); }
  std::vector<GraphPtr> GetAllSubgraphs() const { return self_.Pointers<Graph>("subgraphs"); }

  // A graph's attributes are kept, and change nothing.
  graphStatus SetAttr(const AscendString& name, const AttrValue& value) {
    return self_.Edit("set_graph_attr", name, value);
  }
  graphStatus GetAttr(const AscendString& name, AttrValue& value) const {
    return self_.Read(value, "graph_attr", name);
  }

  GraphPtr GetSubGraph(const char* name) const {
    for (const GraphPtr& graph : GetAllSubgraphs()) {
      if (AscendString own; graph->GetName(own) == GRAPH_SUCCESS && own == name) return graph;
    }
    return nullptr;
  }
  ConstGraphPtr GetParentGraph() const { return Pointer<Graph>(Parent(0)); }
  GNodePtr GetParentNode() const { return Pointer<GNode>(Parent(1)); }

  GNodePtr FindNodeByName(const AscendString& name) const {
    return Pointer<GNode>(self_.Call("find_node", name).value.number);
  }

  // Its only edges are those of set_input_*, whose operators are added too if they are not yet.
  // If it is refused, every call on the result fails.
  GNode AddNodeByOp(const Operator& op) { return assembly_->Claim(op); }

  graphStatus RemoveNode(const GNode& node, bool /* with its subgraphs */ = true) {
    return self_.Edit("remove_node", node);
  }

  graphStatus AddDataEdge(const GNode& source, int32_t output, const GNode& target, int32_t input) {
    return self_.Edit("add_edge", source, output, target, input);
  }

  graphStatus AddControlEdge(const GNode& source, const GNode& target) {
    return self_.Edit("add_control_edge", source, target);
  }

  // Both ports are -1 for a control edge.
  graphStatus RemoveEdge(const GNode& source, int32_t output, const GNode& target, int32_t input) {
    return self_.Edit("remove_edge", source, output, target, input);
  }

#if TVM_ASCEND_IS_CANN
  enum class DumpFormat : uint32_t { kOnnx, kTxt, kReadable };

  explicit Graph(const AscendString& name)
      : self_(tvm_ascend::Host(), tvm_ascend::Host().Call("new_graph", name).value.number) {}
  explicit Graph(const char* name) : Graph(AscendString(name)) {}

  bool IsValid() const { return self_.Call("name").ok; }

  // This only lists it for the three below. The nodes are those that lead to the inputs, outputs
  // and targets.
  graphStatus AddOp(const Operator& op) {
    const std::string numbered = op.GetOpType() + "_" + std::to_string(listed_->size());
    listed_->emplace(op.GetName().empty() ? numbered : op.GetName(), op);
    return self_.Edit("name");
  }

  template <class Text>
  graphStatus GetAllOpName(std::vector<Text>& names) const {
    for (const auto& each : *listed_) names.emplace_back(each.first);
    return CheckListed();
  }
  graphStatus FindOpByName(const AscendString& name, Operator& op) const {
    const auto found = listed_->find(name.GetString());
    if (found == listed_->end()) return CheckListed(), GRAPH_FAILED;
    op = found->second;
    return GRAPH_SUCCESS;
  }
  graphStatus FindOpByType(const AscendString& type, std::vector<Operator>& ops) const {
    for (const auto& each : *listed_) {
      if (type == each.second.GetOpType()) ops.push_back(each.second);
    }
    return CheckListed();
  }

  // A run gives its tensors to the Data operators among them, in this order.
  Graph& SetInputs(const std::vector<Operator>& inputs) {
    std::vector<GNode> nodes;
    for (const Operator& input : inputs) nodes.push_back(assembly_->Follow(input));
    assembly_->Require(self_.Call("set_inputs", nodes));
    return *this;
  }

  // These are run although no output needs them, as an Assign may have to be.
  Graph& SetTargets(const std::vector<Operator>& targets) {
    for (const Operator& target : targets) assembly_->Follow(target);
    return *this;
  }

  graphStatus SetOutputs(const std::vector<std::pair<GNode, int32_t>>& outputs) {
    tvm_ascend::Value ports = tvm_ascend::List();
    for (const auto& [node, index] : outputs) ports.items.push_back(tvm_ascend::List(node, index));
    return self_.Edit("set_outputs", ports);
  }
  // With no indexes, or an empty name, all the outputs of the operator are meant.
  Graph& SetOutputs(const std::vector<std::pair<Operator, std::vector<size_t>>>& outputs) {
    tvm_ascend::Value ports = tvm_ascend::List();
    for (const auto& [op, indexes] : outputs) {
      const GNode node = assembly_->Follow(op);
      if (indexes.empty()) ports.items.push_back(tvm_ascend::List(node, -1));
      for (size_t index : indexes) ports.items.push_back(tvm_ascend::List(node, index));
    }
    assembly_->Require(self_.Call("set_outputs", ports));
    return *this;
  }
  template <class Text = AscendString,
            class = std::enable_if_t<std::is_convertible_v<Text, AscendString>>>
  Graph& SetOutputs(const std::vector<std::pair<Operator, Text>>& outputs) {
    tvm_ascend::Value ports = tvm_ascend::List();
    for (const auto& [op, name] : outputs) {
      ports.items.push_back(tvm_ascend::List(assembly_->Follow(op), name));
    }
    assembly_->Require(self_.Call("set_outputs", ports));
    return *this;
  }
  Graph& SetOutputs(const std::vector<Operator>& outputs) {
    std::vector<std::pair<Operator, std::vector<size_t>>> whole;
    for (const Operator& op : outputs) whole.push_back({op, {}});
    return SetOutputs(whole);
  }

  // Into the current folder or DUMP_GRAPH_PATH, as ge_onnx_<number>_<suffix>.pbtxt or the like.
  graphStatus DumpToFile(DumpFormat format, const AscendString& suffix) const {
    return self_.Edit("dump_to_file", static_cast<uint32_t>(format), suffix);
  }
  graphStatus Dump(DumpFormat format, std::ostream& stream) const {
    std::string text;
    const graphStatus status = self_.Read(text, "dump_text", static_cast<uint32_t>(format));
    stream << text;
    return status;
  }

  // The file is one that `tvm-ascend run` takes, and not the vendor's AIR.
  graphStatus SaveToFile(const AscendString& path) const { return self_.Edit("save", path); }
  graphStatus LoadFromFile(const AscendString& path) {
    return Become(tvm_ascend::Host(), tvm_ascend::Host().Call("load", path));
  }

  // It keeps its own name, if it has one.
  graphStatus CopyFrom(const Graph& source) {
    return Become(source.self_.session, source.self_.Call("copy", GetName()));
  }
#else
  explicit Graph(std::function<graphStatus(const char*)> save) : save_(std::move(save)) {}

  // Writes the graph file of an Eager Style graph. EsGetLastError() has the cause of a failure.
  graphStatus SaveToFile(const char* path) const { return save_ ? save_(path) : GRAPH_FAILED; }
#endif

  // These two are for tvm-ascend's own headers.
  const tvm_ascend::Remote& Remote() const { return self_; }
  tvm_ascend::Value ToValue() const { return self_.handle; }

 private:
  template <class T>
  std::shared_ptr<T> Pointer(int64_t handle) const {
    return handle == 0 ? nullptr : std::make_shared<T>(tvm_ascend::Remote(self_.session, handle));
  }

  int64_t Parent(size_t which) const {
    std::vector<int64_t> handles = {0, 0};
    self_.Read(handles, "parent");
    return handles[which];
  }

  graphStatus Become(tvm_ascend::Session session, const tvm_ascend::Reply& made) {
    if (!made.ok) return GRAPH_FAILED;
    *this = Graph(session, made.value.number);
    has_only_nodes_ = true;
    return GRAPH_SUCCESS;
  }

  graphStatus CheckListed() const {
    if (!has_only_nodes_) return GRAPH_SUCCESS;
    return self_.Edit("refuse",
                      "A loaded or copied graph has nodes, and no operators. "
                      "Use GetAllNodes or FindNodeByName.");
  }

  using Listed = std::map<std::string, Operator>;

  tvm_ascend::Remote self_;
  std::shared_ptr<tvm_ascend::Assembly> assembly_ = std::make_shared<tvm_ascend::Assembly>(self_);
  std::shared_ptr<Listed> listed_ = std::make_shared<Listed>();
  bool has_only_nodes_ = false;
  mutable std::string name_;
  std::function<graphStatus(const char*)> save_;
};

}  // namespace ge
