// Turns operators into the nodes of one graph. Only graph/graph.h includes it.
#pragma once

#include <set>

#include "graph/gnode.h"
#include "graph/operator.h"

namespace tvm_ascend {

class Assembly : public ge::Operator::Watcher, public std::enable_shared_from_this<Assembly> {
 public:
  using Operator = ge::Operator;

  explicit Assembly(Remote graph) : graph_(graph) {}

  // A new node, unless the operator has come in as the input of another.
  ge::GNode Claim(const Operator& op) {
    return unclaimed_.erase(op.Identity()) == 0 ? Add(op) : added_.at(op.Identity());
  }

  // Its node. That and the nodes before it then follow what is done to their operators.
  ge::GNode Follow(const Operator& op) {
    const ge::GNode node = NodeOf(op);
    if (!followed_.insert(op.Identity()).second) return node;
    op.Watch(weak_from_this());
    for (const Operator::Link& link : op.Links()) Follow(link.source);
    for (const Operator& earlier : op.ControlInputs()) Follow(earlier);
    return node;
  }

  // For a step whose caller gets no status: a failure leaves the graph invalid.
  Reply Require(Reply reply) const {
    if (kCann && !reply.ok) graph_.Call("invalidate", reply.value);
    return reply;
  }

  void AttrSet(const Operator& op, const ge::AscendString& name, const Value& value) override {
    Require(NodeOf(op).Remote().Call("set_attr", name, value));
    DescribeValue(op);
  }
  void Linked(const Operator& op, const Operator::Link& link) override {
    Follow(link.source);
    Connect(NodeOf(op), link);
  }
  void Ordered(const Operator& op, const Operator& earlier) override {
    Require(graph_.Call("add_control_edge", Follow(earlier), NodeOf(op)));
  }
  void PortDescribed(const Operator& op, const Operator::Described& port) override {
    Describe(NodeOf(op), port);
    DescribeValue(op);
  }
  void Counted(const Operator& op, const std::string& port) override {
    Require(graph_.Call("refuse", "The dynamic port '" + port + "' of '" + op.GetName() +
                                      "' has to be created before SetInputs and SetOutputs."));
  }

 private:
  using Identity = std::shared_ptr<const void>;

  ge::GNode NodeOf(const Operator& op) {
    if (added_.count(op.Identity()) == 0) {
      Add(op);
      unclaimed_.insert(op.Identity());
    }
    return added_.at(op.Identity());
  }

  ge::GNode Add(const Operator& op) {
    const ge::GNode node({graph_.session, Require(graph_.Call("add_node", op)).value.number});
    added_[op.Identity()] = node;
    if (node.Remote().handle == 0) return node;
    for (const Operator::Link& link : op.Links()) Connect(node, link);
    for (const Operator& earlier : op.ControlInputs()) {
      Require(graph_.Call("add_control_edge", NodeOf(earlier), node));
    }
    for (const Operator::Described& port : op.Descriptions()) Describe(node, port);
    DescribeValue(op);
    return node;
  }

  void Connect(const ge::GNode& node, const Operator::Link& link) {
    Require(node.Remote().Call("link", link.port, link.dynamic_index, NodeOf(link.source),
                               link.output, link.output_index));
  }

  static void Describe(const ge::GNode& node, const Operator::Described& port) {
    const char* side = port.is_input ? "input" : "output";
    int32_t index = 0;
    if (kCann && !node.Remote().Read(index, "index_of", side, port.port, port.dynamic_index)) {
      node.Remote().Edit("expect_desc", side, index, Described(port.desc));
    }
  }

  // A constant's output lies as its value does.
  void DescribeValue(const Operator& op) {
    const ge::TensorDesc* desc = op.AttrDesc("value");
    if (!kCann || desc == nullptr) return;
    if (op.GetOpType() != "Const" && op.GetOpType() != "Constant") return;
    if (desc->GetFormat() != ge::FORMAT_ND || desc->GetOriginFormat() != ge::FORMAT_ND) {
      NodeOf(op).UpdateOutputDesc(0, *desc);
    }
  }

  Remote graph_;
  std::map<Identity, ge::GNode> added_;
  std::set<Identity> unclaimed_, followed_;
};

}  // namespace tvm_ascend
