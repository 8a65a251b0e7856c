// Eager Style in C++: tensors, and what stands for one in a call.
#pragma once

#include <optional>

#include "es_funcs.h"
#include "graph/tensor.h"

namespace ge::es {

// A tensor of a graph that is being built; empty after a failure. Its builder owns it.
class EsTensorHolder {
 public:
  EsTensorHolder(EsCTensorHolder* tensor = nullptr) : tensor_(tensor) {}

  EsCTensorHolder* GetCTensorHolder() const { return tensor_; }

  // For inputs only.
  Status SetDataType(DataType type) {
    return EsSetDataType(tensor_, static_cast<C_DataType>(type));
  }
  Status SetShape(const std::vector<int64_t>& shape) {
    return EsSetShape(tensor_, shape.data(), static_cast<int64_t>(shape.size()));
  }

 private:
  friend class EsCall;

  EsCTensorHolder* tensor_;
  bool is_result_ = false;  // so that a failed call does not pass for an absent input
};

// A tensor, nullptr for an absent input, a vector, or a number. Beside an element-wise operand, a
// number takes that operand's dtype.
class EsTensorLike {
 public:
  EsTensorLike(std::nullptr_t) {}
  EsTensorLike(const EsTensorHolder& tensor) : holder_(tensor) {}
  EsTensorLike(const std::vector<float>& values) : array_(Vector(values, DT_FLOAT)) {}
  EsTensorLike(const std::vector<int32_t>& values) : array_(Vector(values, DT_INT32)) {}
  EsTensorLike(const std::vector<int64_t>& values) : array_(Vector(values, DT_INT64)) {}

  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  EsTensorLike(Number number) : number_(number) {}

 private:
  friend class EsCall;

  template <class T>
  static Tensor Vector(const std::vector<T>& values, DataType type) {
    const TensorDesc desc(Shape({static_cast<int64_t>(values.size())}), FORMAT_ND, type);
    return Tensor(desc, reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(T));
  }

  EsTensorHolder holder_;
  std::optional<Tensor> array_;
  tvm_ascend::Value number_;
};

// What generated functions are made of.
class EsCall {
 public:
  explicit EsCall(const char* op_type, EsCGraphBuilder* builder = nullptr)
      : call_(EsCallBegin(op_type, builder)) {}
  EsCall(const EsCall&) = delete;
  EsCall& operator=(const EsCall&) = delete;
  ~EsCall() { EsCallEnd(call_); }

  template <class T>
  EsCall& Input(const char* name, const T& value, bool is_optional) {
    if constexpr (std::is_same_v<T, EsTensorLike>) is_optional &= !value.holder_.is_result_;
    EsCallInput(call_, name, is_optional);
    Put(value);
    return *this;
  }

  template <class T>
  void Attr(const char* name, const T& value, bool is_default) {
    EsCallAttr(call_, name, is_default);
    Put(value);
  }

  EsTensorHolder Output() {
    EsTensorHolder result = EsCallOutput(call_);
    result.is_result_ = true;
    return result;
  }

  // After a failure the tensors are empty, but there are as many, so that indexing is safe.
  std::vector<EsTensorHolder> Outputs(int64_t count) {
    if (EsCTensorHolder** tensors = EsCallOutputs(call_, count)) return {tensors, tensors + count};
    return std::vector<EsTensorHolder>(
        count > 0 && count <= ES_MOST_OUTPUTS ? static_cast<size_t>(count) : 0);
  }

 private:
  void Put(int64_t value) { EsCallInt(call_, value); }
  void Put(float value) { EsCallFloat(call_, value); }
  void Put(bool value) { EsCallBool(call_, value); }
  void Put(const char* value) { EsCallString(call_, value); }
  void Put(const std::string& value) { Put(value.c_str()); }
  void Put(DataType value) { EsCallType(call_, static_cast<C_DataType>(value)); }
  void Put(const EsTensorHolder& value) { EsCallHolder(call_, value.GetCTensorHolder()); }

  void Put(const Tensor& value) {
    const std::vector<int64_t> dims = value.GetTensorDesc().GetShape().GetDims();
    uint64_t bytes = static_cast<uint64_t>(GetSizeByDataType(value.GetDataType()));
    for (int64_t size : dims) bytes *= static_cast<uint64_t>(size);
    const EsCTensor view = {bytes == value.GetSize() ? value.GetData() : nullptr, dims.data(),
                            static_cast<int64_t>(dims.size()),
                            static_cast<C_DataType>(value.GetDataType())};
    EsCallTensor(call_, &view);
  }

  void Put(const EsTensorLike& value) {
    switch (value.number_.tag) {
      case tvm_ascend::Value::kFloat:
        return EsCallDouble(call_, value.number_.As<double>());
      case tvm_ascend::Value::kInt:
        return Put(value.number_.number);
      case tvm_ascend::Value::kBool:
        return Put(value.number_.number != 0);
      default:
        return value.array_ ? Put(*value.array_) : Put(value.holder_);
    }
  }

  template <class T>
  void Put(const std::optional<T>& value) {
    value ? Put(*value) : EsCallNull(call_);
  }

  template <class T>
  void Put(const std::vector<T>& values) {
    EsCallOpenList(call_, nullptr, 0);
    for (const T& value : values) Put(value);
    EsCallCloseList(call_);
  }

  EsCCall* call_;
};

#define TVM_ASCEND_ARITHMETIC(symbol, op_type)                                          \
  inline EsTensorHolder operator symbol(const EsTensorLike& a, const EsTensorLike& b) { \
    return EsCall(op_type).Input("A", a, false).Input("B", b, false).Output();          \
  }
TVM_ASCEND_ARITHMETIC(+, "Add")
TVM_ASCEND_ARITHMETIC(-, "Sub")
TVM_ASCEND_ARITHMETIC(*, "Mul")
TVM_ASCEND_ARITHMETIC(/, "Div")
#undef TVM_ASCEND_ARITHMETIC

}  // namespace ge::es
