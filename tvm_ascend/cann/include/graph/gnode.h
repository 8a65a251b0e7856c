// A node of a graph. It is a handle: one that a pass got is valid until the pass returns.
#pragma once

#include "graph/attr_value.h"
#include "tvm_ascend/remote.h"

namespace ge {

class GNode;
class Graph;
using GNodePtr = std::shared_ptr<GNode>;
using GraphPtr = std::shared_ptr<Graph>;
using ConstGraphPtr = std::shared_ptr<const Graph>;

// A call that cannot be carried out returns GRAPH_FAILED, and leaves its result as it was.
class GNode {
 public:
  GNode() = default;
  explicit GNode(tvm_ascend::Remote self) : self_(self) {}

  graphStatus GetName(AscendString& name) const { return self_.Read(name, "name"); }
  graphStatus GetType(AscendString& type) const { return self_.Read(type, "op_type"); }
  size_t GetInputsSize() const { return Count("input_count"); }
  size_t GetOutputsSize() const { return Count("output_count"); }

  graphStatus GetInputIndexByName(const AscendString& name, int32_t& index) const {
    return self_.Read(index, "index_of", "input", name, -1);
  }
  graphStatus GetOutputIndexByName(const AscendString& name, int32_t& index) const {
    return self_.Read(index, "index_of", "output", name, -1);
  }
  graphStatus GetDynamicInputIndexesByName(const AscendString& name,
                                           std::vector<int32_t>& indexes) const {
    return self_.Read(indexes, "places", "input", name);
  }
  graphStatus GetDynamicOutputIndexesByName(const AscendString& name,
                                            std::vector<int32_t>& indexes) const {
    return self_.Read(indexes, "places", "output", name);
  }

  // The producer and its output; a null node if the input has no edge.
  std::pair<GNodePtr, int32_t> GetInDataNodesAndPortIndexs(int32_t index) const {
    const auto ends = Ends("producers", index);
    return ends.empty() ? std::pair<GNodePtr, int32_t>(nullptr, -1) : ends[0];
  }

  // Each consumer and its input.
  std::vector<std::pair<GNodePtr, int32_t>> GetOutDataNodesAndPortIndexs(int32_t index) const {
    return Ends("consumers", index);
  }

  std::vector<GNodePtr> GetInControlNodes() const {
    return self_.Pointers<GNode>("control_nodes", "input");
  }
  std::vector<GNodePtr> GetOutControlNodes() const {
    return self_.Pointers<GNode>("control_nodes", "output");
  }

  // The branches of an If, or the condition and the body of a While.
  template <class Subgraph = Graph>
  graphStatus GetALLSubgraphs(std::vector<std::shared_ptr<Subgraph>>& graphs) const {
    graphs = self_.Pointers<Subgraph>("bodies");
    return graphs.empty() ? GRAPH_FAILED : GRAPH_SUCCESS;
  }
  template <class Subgraph = Graph>
  graphStatus GetSubgraph(uint32_t index, std::shared_ptr<Subgraph>& graph) const {
    const auto graphs = self_.Pointers<Subgraph>("bodies");
    if (index >= graphs.size()) return GRAPH_FAILED;
    graph = graphs[index];
    return GRAPH_SUCCESS;
  }

  graphStatus GetInputConstData(int32_t index, Tensor& data) const {
    return self_.Read(data, "input_constant", index);
  }
  graphStatus GetInputDesc(int32_t index, TensorDesc& desc) const {
    return Desc("input_desc", index, desc);
  }
  graphStatus GetOutputDesc(int32_t index, TensorDesc& desc) const {
    return Desc("output_desc", index, desc);
  }

  // Types are inferred. A description that differs from them when the pass ends gives a warning.
  graphStatus UpdateInputDesc(int32_t index, const TensorDesc& desc) {
    return self_.Edit("expect_desc", "input", index, tvm_ascend::Described(desc));
  }
  graphStatus UpdateOutputDesc(int32_t index, const TensorDesc& desc) {
    return self_.Edit("expect_desc", "output", index, tvm_ascend::Described(desc));
  }

  bool HasAttr(const AscendString& name) const { return self_.Call("attr", name).ok; }

  // T is a number, a string, DataType, Tensor, a vector of such, or AttrValue.
  template <class T>
  graphStatus GetAttr(const AscendString& name, T& value) const {
    return self_.Read(value, "attr", name);
  }

  template <class T>
  graphStatus SetAttr(const AscendString& name, const T& value) const {
    return self_.Edit("set_attr", name, value);
  }

  // These two are for tvm-ascend's own headers.
  const tvm_ascend::Remote& Remote() const { return self_; }
  tvm_ascend::Value ToValue() const { return self_.handle; }

 private:
  size_t Count(const char* method) const {
    size_t count = 0;
    self_.Read(count, method);
    return count;
  }

  graphStatus Desc(const char* method, int32_t index, TensorDesc& desc) const {
    const tvm_ascend::Reply reply = self_.Call(method, index);
    if (!reply.ok || !reply.value.To(desc)) return GRAPH_FAILED;
    if (tvm_ascend::kCann) {
      desc.SetFormat(tvm_ascend::FormatNamed(reply.value[2].text));
      desc.SetOriginFormat(tvm_ascend::FormatNamed(reply.value[3].text));
    }
    return GRAPH_SUCCESS;
  }

  std::vector<std::pair<GNodePtr, int32_t>> Ends(const char* method, int32_t index) const {
    const tvm_ascend::Reply reply = self_.Call(method, index);
    std::vector<std::pair<GNodePtr, int32_t>> ends;
    for (const tvm_ascend::Value& end : reply.value.items) {
      ends.emplace_back(std::make_shared<GNode>(tvm_ascend::Remote(self_.session, end[0].number)),
                        end[1].As<int32_t>());
    }
    return ends;
  }

  tvm_ascend::Remote self_;
};

}  // namespace ge
