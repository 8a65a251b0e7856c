// The graph that a pass edits, or one that has been built. A copy is a handle of the same graph.
#pragma once

#include <functional>
#include <ostream>

#include "graph/gnode.h"
#include "graph/operator.h"
#if TVM_ASCEND_IS_CANN
#include "tvm_ascend/host.h"
#endif

namespace ge {

class Graph {
 public:
  Graph() = default;
  explicit Graph(tvm_ascend::Remote self) : self_(self) {}
  Graph(tvm_ascend::Session session, int64_t handle) : self_(session, handle) {}

  graphStatus GetName(AscendString& name) const { return self_.Read(name, "name"); }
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
  GNode AddNodeByOp(const Operator& op) {
    if (unclaimed_->erase(op.Identity()) == 0) return Add(op);
    return added_->at(op.Identity());
  }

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

  graphStatus AddOp(const Operator& op) { return NodeOf(op).Remote().Edit("name"); }

  Graph& SetInputs(const std::vector<Operator>& inputs) {
    int64_t index = 0;
    for (const Operator& input : inputs) NodeOf(input).SetAttr("index", index++);
    return *this;
  }

  graphStatus SetOutputs(const std::vector<std::pair<GNode, int32_t>>& outputs) {
    tvm_ascend::Value ports = tvm_ascend::List();
    for (const auto& [node, index] : outputs) ports.items.push_back(tvm_ascend::List(node, index));
    return self_.Edit("set_outputs", ports);
  }
  Graph& SetOutputs(const std::vector<std::pair<Operator, std::vector<size_t>>>& outputs) {
    std::vector<std::pair<GNode, int32_t>> ports;
    for (const auto& [op, indexes] : outputs) {
      if (indexes.empty()) ports.emplace_back(NodeOf(op), -1);
      for (size_t index : indexes) ports.emplace_back(NodeOf(op), static_cast<int32_t>(index));
    }
    SetOutputs(ports);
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
    const tvm_ascend::Reply reply = tvm_ascend::Host().Call("load", path);
    if (reply.ok) *this = Graph(tvm_ascend::Host(), reply.value.number);
    return reply.ok ? GRAPH_SUCCESS : GRAPH_FAILED;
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
  using Nodes = std::map<std::shared_ptr<const void>, GNode>;  // by the identity of an operator

  template <class T>
  std::shared_ptr<T> Pointer(int64_t handle) const {
    return handle == 0 ? nullptr : std::make_shared<T>(tvm_ascend::Remote(self_.session, handle));
  }

  int64_t Parent(size_t which) const {
    std::vector<int64_t> handles = {0, 0};
    self_.Read(handles, "parent");
    return handles[which];
  }

  GNode NodeOf(const Operator& op) {
    if (added_->count(op.Identity()) == 0) (*unclaimed_)[op.Identity()] = Add(op);
    return added_->at(op.Identity());
  }

  GNode Add(const Operator& op) {
    const GNode node({self_.session, self_.Call("add_node", op).value.number});
    (*added_)[op.Identity()] = node;
    for (const Operator::Link& link : op.Links()) {
      node.Remote().Edit("link", link.port, link.dynamic_index, NodeOf(link.source), link.output,
                         link.output_index);
    }
    for (const Operator& earlier : op.ControlInputs()) AddControlEdge(NodeOf(earlier), node);
    for (const Operator::Described& each : op.Descriptions()) {
      const char* side = each.is_input ? "input" : "output";
      int32_t index = 0;
      if (tvm_ascend::kCann &&
          node.Remote().Read(index, "index_of", side, each.port, each.dynamic_index) == SUCCESS) {
        node.Remote().Edit("expect_desc", side, index, tvm_ascend::Described(each.desc));
      }
    }
    return node;
  }

  tvm_ascend::Remote self_;
  std::shared_ptr<Nodes> added_ = std::make_shared<Nodes>();
  // Those that came in as inputs of others. AddNodeByOp then gives the same node.
  std::shared_ptr<Nodes> unclaimed_ = std::make_shared<Nodes>();
  std::function<graphStatus(const char*)> save_;
};

}  // namespace ge
