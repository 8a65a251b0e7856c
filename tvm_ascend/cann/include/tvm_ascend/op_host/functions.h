// The functions of each operator, whether its OpDef or IMPL_OP names them.
#pragma once

#include "exe_graph/runtime/infer_shape_context.h"
#include "exe_graph/runtime/tiling_context.h"
#include "tvm_ascend/op_host/unique_name.h"

namespace tvm_ascend::op_host {

template <class Context>
using Function = ge::graphStatus (*)(Context*);

struct Functions {
  Function<gert::InferShapeContext> infer_shape = nullptr;
  Function<gert::InferDataTypeContext> infer_dtype = nullptr;
  Function<gert::TilingContext> tiling = nullptr, device_tiling = nullptr;
  Function<gert::TilingParseContext> parse = nullptr;
  void* (*new_compile_info)() = nullptr;
  std::vector<int32_t> value_inputs;  // the ports whose values these functions read
};

TVM_ASCEND_LOCAL inline Functions& FunctionsOf(const std::string& type) {
  static std::map<std::string, Functions> all;
  return all[type];
}

class Registration {
 public:
  explicit Registration(const char* type, bool on_device = false)
      : functions_(&FunctionsOf(type)), on_device_(on_device) {}

  Registration& InferShape(Function<gert::InferShapeContext> function) {
    functions_->infer_shape = function;
    return *this;
  }
  Registration& InferDataType(Function<gert::InferDataTypeContext> function) {
    functions_->infer_dtype = function;
    return *this;
  }
  Registration& InferShapeRange(Function<gert::InferShapeRangeContext>) { return *this; }
  Registration& Tiling(Function<gert::TilingContext> function, size_t /*max_bytes*/ = 0) {
    (on_device_ ? functions_->device_tiling : functions_->tiling) = function;
    return *this;
  }
  template <class CompileInfo>
  Registration& TilingParse(Function<gert::TilingParseContext> function) {
    functions_->parse = function;
    functions_->new_compile_info = []() -> void* { return new CompileInfo(); };
    return *this;
  }
  Registration& InputsDataDependency(std::initializer_list<int32_t> ports) {
    functions_->value_inputs.insert(functions_->value_inputs.end(), ports);
    return *this;
  }
  Registration& TilingInputsDataDependency(std::initializer_list<int32_t> ports) {
    return InputsDataDependency(ports);
  }

 private:
  Functions* functions_;
  bool on_device_;
};

}  // namespace tvm_ascend::op_host

#define IMPL_OP(type) TVM_ASCEND_AT_START = ::tvm_ascend::op_host::Registration(#type)
#define IMPL_OP_INFERSHAPE(type) IMPL_OP(type)
#define IMPL_OP_OPTILING(type) IMPL_OP(type)
