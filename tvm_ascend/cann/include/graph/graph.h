// The graph that a pass edits, or one that Eager Style has built, which can only be saved.
#pragma once

#include <functional>

#include "graph/gnode.h"
#include "graph/operator.h"

namespace ge {

class Graph {
 public:
  Graph(tvm_ascend::Session session, int64_t handle) : self_(session, handle) {}
  explicit Graph(std::function<graphStatus(const char*)> save) : save_(std::move(save)) {}

  graphStatus GetName(AscendString& name) const { return self_.GetName(name); }
  std::vector<GNode> GetAllNodes() const { return Nodes(true); }  // those of subgraphs too
  std::vector<GNode> GetDirectNode() const { return Nodes(false); }

  GNodePtr FindNodeByName(const AscendString& name) const {
    int64_t handle = 0;
    self_.Read(handle, "find_node", name);
    return handle == 0 ? nullptr : std::make_shared<GNode>(GNode(self_.session_, handle));
  }

  std::vector<GraphPtr> GetAllSubgraphs() const {
    std::vector<int64_t> handles;
    std::vector<GraphPtr> graphs;
    self_.Read(handles, "subgraphs");
    for (int64_t handle : handles)
      graphs.push_back(std::make_shared<Graph>(self_.session_, handle));
    return graphs;
  }

  // The node has no edges yet. If it is refused, every call on the result fails.
  GNode AddNodeByOp(const Operator& op) {
    int64_t handle = 0;
    self_.Read(handle, "add_node", op);
    return GNode(self_.session_, handle);
  }

  graphStatus RemoveNode(const GNode& node) { return self_.Edit("remove_node", node.handle_); }

  graphStatus AddDataEdge(const GNode& source, int32_t output, const GNode& target, int32_t input) {
    return self_.Edit("add_edge", source.handle_, output, target.handle_, input);
  }

  graphStatus RemoveEdge(const GNode& source, int32_t output, const GNode& target, int32_t input) {
    return self_.Edit("remove_edge", source.handle_, output, target.handle_, input);
  }

  // Writes the graph file of an Eager Style graph. EsGetLastError() has the cause of a failure.
  graphStatus SaveToFile(const char* path) const { return save_ ? save_(path) : GRAPH_FAILED; }

 private:
  std::vector<GNode> Nodes(bool with_subgraphs) const {
    std::vector<int64_t> handles;
    std::vector<GNode> nodes;
    self_.Read(handles, "nodes", with_subgraphs);
    for (int64_t handle : handles) nodes.push_back(GNode(self_.session_, handle));
    return nodes;
  }

  GNode self_;  // graphs and nodes have one kind of handle
  std::function<graphStatus(const char*)> save_;
};

}  // namespace ge
