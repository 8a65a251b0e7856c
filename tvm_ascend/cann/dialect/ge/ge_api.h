// Running graphs on the simulator. The cause of a failure goes to standard error.
#pragma once

#include "graph/graph.h"

namespace tvm_ascend {

template <class Text>
Value Options(const std::map<Text, Text>& options) {
  Value pairs = List();
  for (const auto& [key, value] : options) pairs.items.push_back(List(key, value));
  return pairs;
}

}  // namespace tvm_ascend

namespace ge {

template <class Text = AscendString>
Status GEInitialize(const std::map<Text, Text>& options) {
  return tvm_ascend::Host().Call("initialize", tvm_ascend::Options(options)).ok ? SUCCESS : FAILED;
}

inline Status GEFinalize() { return tvm_ascend::Host().Call("finalize").ok ? SUCCESS : FAILED; }
inline std::string GEGetErrorMsg() { return tvm_ascend::Server::Get().LastError(); }
inline AscendString GEGetErrorMsgV2() { return GEGetErrorMsg(); }

class Session {
 public:
  template <class Text = AscendString>
  explicit Session(const std::map<Text, Text>& options)
      : self_(tvm_ascend::Host(),
              tvm_ascend::Host().Call("new_session", tvm_ascend::Options(options)).value.number) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { self_.Edit("end_session"); }

  uint64_t GetSessionId() const { return static_cast<uint64_t>(self_.handle); }

  template <class Text = AscendString>
  Status AddGraph(uint32_t id, const Graph& graph, const std::map<Text, Text>& options = {}) {
    return self_.Edit("add_graph", id, graph, tvm_ascend::Options(options));
  }

  // Later edits of `graph` do not reach the session.
  Status AddGraphWithCopy(uint32_t id, const Graph& graph,
                          const std::map<AscendString, AscendString>& options = {}) {
    Graph copy;
    return copy.CopyFrom(graph) == GRAPH_SUCCESS ? AddGraph(id, copy, options) : FAILED;
  }

  // Compiles for inputs of these types. They need no data.
  Status BuildGraph(uint32_t id, const std::vector<Tensor>& inputs) {
    std::vector<TensorDesc> descs;
    for (const Tensor& input : inputs) descs.push_back(input.GetTensorDesc());
    return self_.Edit("build_graph", id, descs);
  }

  Status RemoveGraph(uint32_t id) { return self_.Edit("remove_graph", id); }
  Status CompileGraph(uint32_t id) { return self_.Edit("compile_graph", id); }

  Status RunGraph(uint32_t id, const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs) {
    return self_.Read(outputs, "run_graph", id, inputs);
  }

  Status GetVariables(const std::vector<AscendString>& names, std::vector<Tensor>& values) {
    return self_.Read(values, "variables", names);
  }

 private:
  tvm_ascend::Remote self_;
};

}  // namespace ge
