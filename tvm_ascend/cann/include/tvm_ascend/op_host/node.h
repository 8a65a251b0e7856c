// One call of an operator: what all the contexts have in common.
#pragma once

#include "tvm_ascend/op_host/attributes.h"

namespace gert {

// Where the tensors of one port are among those of the call.
struct AnchorInstanceInfo {
  size_t start = 0, count = 0;

  size_t GetInstanceStart() const { return start; }
  size_t GetInstanceNum() const { return count; }
};

}  // namespace gert

namespace tvm_ascend::op_host {

// The inputs or the outputs. An absent optional input has no tensor, so later ones move up.
struct Side {
  const char* name;
  std::vector<gert::AnchorInstanceInfo> ports;
  std::vector<gert::Tensor> tensors;

  gert::Tensor* At(size_t index) {
    if (index < tensors.size()) return &tensors[index];
    return Missing(std::string("the ") + name + " " + std::to_string(index) +
                   ", which the call does not have");
  }
  gert::Tensor* Of(size_t port, size_t index) {
    if (port < ports.size() && index < ports[port].count) return At(ports[port].start + index);
    return Missing("the tensor " + std::to_string(index) + " of the " + name + " port " +
                   std::to_string(port) + ", which the call does not have");
  }
  const gert::AnchorInstanceInfo* Port(size_t port) const {
    return port < ports.size() ? &ports[port] : nullptr;
  }
};

struct Call {
  std::string type;
  Side inputs{"input", {}, {}}, outputs{"output", {}, {}};
  gert::RuntimeAttrs attrs;
};

}  // namespace tvm_ascend::op_host

// The four ways to name an input: by its position in the call, or by its port's in the prototype.
#define TVM_ASCEND_INPUT_GETTERS(Result, What, view)                                          \
  Result GetInput##What(size_t index) const { return view(call_->inputs.At(index)); }         \
  Result GetRequiredInput##What(size_t port) const { return GetDynamicInput##What(port, 0); } \
  Result GetOptionalInput##What(size_t port) const { return GetDynamicInput##What(port, 0); } \
  Result GetDynamicInput##What(size_t port, size_t index) const {                             \
    return view(call_->inputs.Of(port, index));                                               \
  }

namespace gert {

class ExtendedKernelContext {
 public:
  explicit ExtendedKernelContext(tvm_ascend::op_host::Call& call) : call_(&call) {}

  // Equal calls share one result, so a node's name is its type.
  const char* GetNodeName() const { return GetNodeType(); }
  const char* GetNodeType() const { return call_->type.c_str(); }
  const RuntimeAttrs* GetAttrs() const { return &call_->attrs; }

  TVM_ASCEND_INPUT_GETTERS(const CompileTimeTensorDesc*, Desc, )
  const CompileTimeTensorDesc* GetOutputDesc(size_t index) const {
    return call_->outputs.At(index);
  }

  size_t GetComputeNodeInputNum() const { return call_->inputs.tensors.size(); }
  size_t GetComputeNodeOutputNum() const { return call_->outputs.tensors.size(); }
  const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t port) const {
    return call_->inputs.Port(port);
  }
  const AnchorInstanceInfo* GetIrOutputInstanceInfo(size_t port) const {
    return call_->outputs.Port(port);
  }

  // The vendor's ComputeNodeInfo has the same facts under these names.
  const ExtendedKernelContext* GetComputeNodeInfo() const { return this; }
  size_t GetInputsNum() const { return GetComputeNodeInputNum(); }
  size_t GetOutputsNum() const { return GetComputeNodeOutputNum(); }
  size_t GetIrInputsNum() const { return call_->inputs.ports.size(); }
  size_t GetIrOutputsNum() const { return call_->outputs.ports.size(); }
  const AnchorInstanceInfo* GetInputInstanceInfo(size_t port) const {
    return GetIrInputInstanceInfo(port);
  }
  const AnchorInstanceInfo* GetOutputInstanceInfo(size_t port) const {
    return GetIrOutputInstanceInfo(port);
  }

 protected:
  tvm_ascend::op_host::Call* call_;
};

using ComputeNodeInfo = ExtendedKernelContext;

}  // namespace gert
