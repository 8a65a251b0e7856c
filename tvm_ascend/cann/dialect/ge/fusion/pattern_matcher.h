// Patterns, and the places where they are found.
#pragma once

#include "ge/fusion/subgraph_boundary.h"

namespace ge::fusion {

class Pattern {
 public:
  explicit Pattern(Graph&& graph) : graph_(std::move(graph)) {}

  const Graph& GetGraph() const { return graph_; }

  // A match numbers these as they were given.
  Pattern& CaptureTensor(const NodeIo& output) {
    captures_.push_back(output);
    return *this;
  }

  Status GetCapturedTensors(std::vector<NodeIo>& outputs) const {
    outputs = captures_;
    return SUCCESS;
  }

 private:
  Graph graph_;
  std::vector<NodeIo> captures_;
};

class PatternMatcherConfig {
 public:
  bool IsEnableConstValueMatch() const { return values_; }
  bool IsEnableIrAttrMatch() const { return attrs_; }

 private:
  friend class PatternMatcherConfigBuilder;

  bool values_ = false, attrs_ = false;
};

class PatternMatcherConfigBuilder {
 public:
  PatternMatcherConfigBuilder& EnableConstValueMatch() {
    config_.values_ = true;
    return *this;
  }

  PatternMatcherConfigBuilder& EnableIrAttrMatch() {
    config_.attrs_ = true;
    return *this;
  }

  std::unique_ptr<PatternMatcherConfig> Build() const {
    return std::make_unique<PatternMatcherConfig>(config_);
  }

 private:
  PatternMatcherConfig config_;
};

class MatchResult {
 public:
  MatchResult(const Pattern& pattern, tvm_ascend::Remote match) : pattern_(pattern), self_(match) {}

  const Graph& GetPatternGraph() const { return pattern_.GetGraph(); }
  const tvm_ascend::Remote& Remote() const { return self_; }
  std::vector<GNode> GetMatchedNodes() const { return self_.Several<GNode>("matched_nodes"); }

  Status GetMatchedNode(const GNode& own, GNode& found) const {
    NodeIo output;
    if (Counterpart({own, 0}, output) != SUCCESS) return FAILED;
    found = output.node;
    return SUCCESS;
  }

  Status GetCapturedTensor(size_t index, NodeIo& output) const {
    std::vector<NodeIo> captures;
    pattern_.GetCapturedTensors(captures);
    return index < captures.size() ? Counterpart(captures[index], output) : FAILED;
  }

  std::unique_ptr<SubgraphBoundary> ToSubgraphBoundary() const {
    const tvm_ascend::Reply reply = self_.Call("boundary_ports");
    if (!reply.ok) return nullptr;
    std::vector<SubgraphInput> inputs;
    std::vector<SubgraphOutput> outputs;
    for (const tvm_ascend::Value& ports : reply.value[0].items) {
      inputs.emplace_back();
      for (const tvm_ascend::Value& port : ports.items) inputs.back().AddInput(At(port, 0));
    }
    for (const tvm_ascend::Value& port : reply.value[1].items) outputs.emplace_back(At(port, 0));
    return std::make_unique<SubgraphBoundary>(inputs, outputs);
  }

  AscendString ToAscendString() const {
    std::string text;
    for (const GNode& node : GetMatchedNodes()) {
      AscendString name;
      node.GetName(name);
      text.append(text.empty() ? "" : ", ").append(name.GetString());
    }
    return text;
  }

 private:
  NodeIo At(const tvm_ascend::Value& items, size_t first) const {
    return {GNode({self_.session, items[first].number}), items[first + 1].number};
  }

  Status Counterpart(const NodeIo& own, NodeIo& found) const {
    const tvm_ascend::Reply reply = self_.Call("counterpart", own.node, own.index);
    if (reply.ok) found = At(reply.value, 1);
    return reply.ok ? SUCCESS : FAILED;
  }

  Pattern pattern_;
  tvm_ascend::Remote self_;
};

class PatternMatcher {
 public:
  PatternMatcher(std::unique_ptr<Pattern> pattern, const GraphPtr& graph,
                 std::unique_ptr<PatternMatcherConfig> config = nullptr)
      : pattern_(std::move(pattern)), self_(graph->Remote().session, 0) {
    if (pattern_ == nullptr) throw std::invalid_argument("a pattern is null");
    graph->Remote().Read(self_.handle, "matches", pattern_->GetGraph(),
                         config && config->IsEnableConstValueMatch(),
                         config && config->IsEnableIrAttrMatch());
  }

  // Null when there is no other. The graph may be edited between calls.
  std::unique_ptr<MatchResult> MatchNext() {
    int64_t match = 0;
    status_ = self_.Read(match, "next_match");
    if (match == 0) return nullptr;
    return std::make_unique<MatchResult>(*pattern_, tvm_ascend::Remote(self_.session, match));
  }

  // FAILED if the search has ended because the pattern is not valid.
  Status GetStatus() const { return status_; }

 private:
  std::unique_ptr<Pattern> pattern_;
  tvm_ascend::Remote self_;
  Status status_ = SUCCESS;
};

}  // namespace ge::fusion
