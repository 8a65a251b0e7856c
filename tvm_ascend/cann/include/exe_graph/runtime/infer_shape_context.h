// What the functions that infer shapes and dtypes are given.
#pragma once

#include "tvm_ascend/op_host/node.h"

namespace gert {

class InferShapeContext : public ExtendedKernelContext {
 public:
  using ExtendedKernelContext::ExtendedKernelContext;

  TVM_ASCEND_INPUT_GETTERS(const Shape*, Shape, ShapeOf)
  TVM_ASCEND_INPUT_GETTERS(const Tensor*, Tensor, )
  Shape* GetOutputShape(size_t index) { return ShapeOf(call_->outputs.At(index)); }

 private:
  static Shape* ShapeOf(Tensor* tensor) {
    return tensor ? &tensor->GetShape().MutableOriginShape() : nullptr;
  }
};

class InferDataTypeContext : public ExtendedKernelContext {
 public:
  using ExtendedKernelContext::ExtendedKernelContext;

  TVM_ASCEND_INPUT_GETTERS(ge::DataType, DataType, TypeOf)
  ge::DataType GetOutputDataType(size_t index) const { return TypeOf(call_->outputs.At(index)); }
  ge::graphStatus SetOutputDataType(size_t index, ge::DataType dtype) {
    Tensor* output = call_->outputs.At(index);
    if (output == nullptr) return ge::GRAPH_FAILED;
    output->SetDataType(dtype);
    return ge::GRAPH_SUCCESS;
  }

 private:
  static ge::DataType TypeOf(const Tensor* tensor) {
    return tensor ? tensor->GetDataType() : ge::DT_UNDEFINED;
  }
};

// A kernel is built for known shapes, so a function that takes this context compiles and never
// runs.
class InferShapeRangeContext : public ExtendedKernelContext {
 public:
  InferShapeRangeContext() = delete;

  TVM_ASCEND_INPUT_GETTERS(const Range<Shape>*, ShapeRange, None<Shape>)
  TVM_ASCEND_INPUT_GETTERS(const Range<Tensor>*, TensorRange, None<Tensor>)
  Range<Shape>* GetOutputShapeRange(size_t) { return nullptr; }

 private:
  template <class T>
  static const Range<T>* None(const Tensor*) {
    return nullptr;
  }
};

}  // namespace gert
