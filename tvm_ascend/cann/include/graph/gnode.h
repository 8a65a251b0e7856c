// A node of the graph that a pass edits. It is a handle, valid until the pass returns.
#pragma once

#include <memory>

#include "graph/tensor.h"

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

  graphStatus GetName(AscendString& name) const { return Read(name, "name"); }
  graphStatus GetType(AscendString& type) const { return Read(type, "op_type"); }
  size_t GetInputsSize() const { return Count("input_count"); }
  size_t GetOutputsSize() const { return Count("output_count"); }

  // The producer and its output; a null node if the input has no edge.
  std::pair<GNodePtr, int32_t> GetInDataNodesAndPortIndexs(int32_t index) const {
    const auto ends = Ends("producers", index);
    return ends.empty() ? std::pair<GNodePtr, int32_t>(nullptr, -1) : ends[0];
  }

  // Each consumer and its input.
  std::vector<std::pair<GNodePtr, int32_t>> GetOutDataNodesAndPortIndexs(int32_t index) const {
    return Ends("consumers", index);
  }

  graphStatus GetInputConstData(int32_t index, Tensor& data) const {
    return Read(data, "input_constant", index);
  }
  graphStatus GetInputDesc(int32_t index, TensorDesc& desc) const {
    return Read(desc, "input_desc", index);
  }
  graphStatus GetOutputDesc(int32_t index, TensorDesc& desc) const {
    return Read(desc, "output_desc", index);
  }

  // Types are inferred. A description that differs from them when the pass ends gives a warning.
  graphStatus UpdateInputDesc(int32_t index, const TensorDesc& desc) {
    return Edit("expect_desc", "input", index, desc);
  }
  graphStatus UpdateOutputDesc(int32_t index, const TensorDesc& desc) {
    return Edit("expect_desc", "output", index, desc);
  }

  bool HasAttr(const AscendString& name) const { return session_.Call("attr", handle_, name).ok; }

  // T is a number, a string, DataType, Tensor, or a vector of such.
  template <class T>
  graphStatus GetAttr(const AscendString& name, T& value) const {
    return Read(value, "attr", name);
  }

  template <class T>
  graphStatus SetAttr(const AscendString& name, const T& value) const {
    return Edit("set_attr", name, value);
  }

 private:
  friend class Graph;

  GNode(tvm_ascend::Session session, int64_t handle) : session_(session), handle_(handle) {}

  template <class T, class... Arguments>
  graphStatus Read(T& out, const char* method, const Arguments&... arguments) const {
    const tvm_ascend::Reply reply = session_.Call(method, handle_, arguments...);
    return reply.ok && reply.value.To(out) ? GRAPH_SUCCESS : GRAPH_FAILED;
  }

  template <class... Arguments>
  graphStatus Edit(const char* method, const Arguments&... arguments) const {
    return session_.Call(method, handle_, arguments...).ok ? GRAPH_SUCCESS : GRAPH_FAILED;
  }

  size_t Count(const char* method) const {
    size_t count = 0;
    Read(count, method);
    return count;
  }

  std::vector<std::pair<GNodePtr, int32_t>> Ends(const char* method, int32_t index) const {
    const tvm_ascend::Reply reply = session_.Call(method, handle_, index);
    std::vector<std::pair<GNodePtr, int32_t>> ends;
    for (const tvm_ascend::Value& end : reply.value.items) {
      ends.emplace_back(std::make_shared<GNode>(GNode(session_, end[0].number)),
                        end[1].As<int32_t>());
    }
    return ends;
  }

  tvm_ascend::Session session_;
  int64_t handle_ = 0;
};

}  // namespace ge
