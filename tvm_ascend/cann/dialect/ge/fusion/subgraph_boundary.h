// A part of a graph, by the ports at which tensors enter and leave it.
#pragma once

#include "graph/graph.h"

namespace ge::fusion {

struct NodeIo {
  GNode node;
  int64_t index;

  tvm_ascend::Value ToValue() const { return tvm_ascend::List(node, index); }
};

// The ports that read one tensor.
class SubgraphInput {
 public:
  SubgraphInput() = default;
  explicit SubgraphInput(std::vector<NodeIo> ports) : ports_(std::move(ports)) {}

  Status AddInput(const NodeIo& port) {
    ports_.push_back(port);
    return SUCCESS;
  }
  std::vector<NodeIo> GetAllInputs() const { return ports_; }
  tvm_ascend::Value ToValue() const { return ports_; }

 private:
  std::vector<NodeIo> ports_;
};

class SubgraphOutput {
 public:
  SubgraphOutput() = default;
  explicit SubgraphOutput(const NodeIo& port) : port_(port) {}

  Status SetOutput(const NodeIo& port) {
    port_ = port;
    return SUCCESS;
  }
  Status GetOutput(NodeIo& port) const {
    port = port_;
    return port_.index < 0 ? FAILED : SUCCESS;
  }
  tvm_ascend::Value ToValue() const { return port_; }

 private:
  NodeIo port_ = {GNode(), -1};
};

class SubgraphBoundary {
 public:
  SubgraphBoundary() = default;
  SubgraphBoundary(std::vector<SubgraphInput> inputs, std::vector<SubgraphOutput> outputs) {
    for (SubgraphInput& input : inputs) inputs_.emplace(inputs_.size(), std::move(input));
    for (SubgraphOutput& output : outputs) outputs_.emplace(outputs_.size(), std::move(output));
  }

  Status AddInput(int64_t index, SubgraphInput input) { return Add(inputs_, index, input); }
  Status AddOutput(int64_t index, SubgraphOutput output) { return Add(outputs_, index, output); }
  Status GetInput(int64_t index, SubgraphInput& input) const { return Get(inputs_, index, input); }
  Status GetOutput(int64_t index, SubgraphOutput& output) const {
    return Get(outputs_, index, output);
  }
  Status GetAllInputs(std::vector<SubgraphInput>& inputs) const { return All(inputs_, inputs); }
  Status GetAllOutputs(std::vector<SubgraphOutput>& outputs) const {
    return All(outputs_, outputs);
  }

  tvm_ascend::Remote Remote() const {
    std::vector<SubgraphInput> inputs;
    std::vector<SubgraphOutput> outputs;
    GetAllInputs(inputs);
    GetAllOutputs(outputs);
    const tvm_ascend::Session host = tvm_ascend::Host();
    return {host, host.Call("boundary", inputs, outputs).value.number};
  }

 private:
  template <class T>
  static Status Add(std::map<int64_t, T>& ends, int64_t index, const T& end) {
    return index >= 0 && ends.emplace(index, end).second ? SUCCESS : FAILED;
  }

  template <class T>
  static Status Get(const std::map<int64_t, T>& ends, int64_t index, T& end) {
    if (ends.count(index) == 0) return FAILED;
    end = ends.at(index);
    return SUCCESS;
  }

  template <class T>
  static Status All(const std::map<int64_t, T>& ends, std::vector<T>& listed) {
    listed.clear();
    for (const auto& each : ends) listed.push_back(each.second);
    return SUCCESS;
  }

  std::map<int64_t, SubgraphInput> inputs_;
  std::map<int64_t, SubgraphOutput> outputs_;
};

}  // namespace ge::fusion
