// What an AI CPU kernel's Compute is given: one block's view of a launch.
#pragma once

// Kernels written for CANN count on these.
#include <algorithm>
#include <functional>
#include <map>
#include <unordered_map>

#include "cpu_tensor.h"

namespace aicpu {

// Reading an attribute as another type than its own throws.
class AttrValue {
 public:
  AttrValue(std::string name, tvm_ascend::Value value)
      : name_(std::move(name)), value_(std::move(value)) {}

  int64_t GetInt() const { return As<int64_t>(); }
  float GetFloat() const { return As<float>(); }
  bool GetBool() const { return As<bool>(); }
  std::string GetString() const { return As<std::string>(); }
  DataType GetDataType() const { return As<DataType>(); }
  std::vector<int64_t> GetListInt() const { return As<std::vector<int64_t>>(); }
  std::vector<float> GetListFloat() const { return As<std::vector<float>>(); }
  std::vector<bool> GetListBool() const { return As<std::vector<bool>>(); }
  std::vector<std::string> GetListString() const { return As<std::vector<std::string>>(); }
  std::vector<DataType> GetListDataType() const { return As<std::vector<DataType>>(); }
  std::vector<std::vector<int64_t>> GetListListInt() const {
    return As<std::vector<std::vector<int64_t>>>();
  }

  int32_t ListIntSize() const { return static_cast<int32_t>(GetListInt().size()); }
  int32_t ListFloatSize() const { return static_cast<int32_t>(GetListFloat().size()); }
  int32_t ListBoolSize() const { return static_cast<int32_t>(GetListBool().size()); }
  int32_t ListStringSize() const { return static_cast<int32_t>(GetListString().size()); }

  std::shared_ptr<Tensor> GetTensor() const {
    if (value_.tag != tvm_ascend::Value::kArray) throw WrongType();
    const auto address = reinterpret_cast<intptr_t>(value_[2].text.data());
    return std::make_shared<Tensor>(tvm_ascend::List(value_[0], value_[1], address),
                                    tvm_ascend::Session(), -1);
  }

 private:
  friend class CpuKernelContext;

  std::invalid_argument WrongType() const {
    return std::invalid_argument("the attribute '" + name_ +
                                 "' was read as a type that it does not have");
  }

  template <class T>
  T As() const {
    T result{};
    if (!value_.To(result)) throw WrongType();
    return result;
  }

  std::string name_;
  tvm_ascend::Value value_;
};

class CpuKernelContext {
 public:
  // `launch` has the operator's type, the inputs, the outputs and the attributes.
  CpuKernelContext(tvm_ascend::Session session, const tvm_ascend::Value& launch)
      : session_(session), type_(launch[0].text) {
    for (const tvm_ascend::Value& input : launch[1].items) {
      const bool is_absent = input.tag == tvm_ascend::Value::kNone;
      inputs_.push_back(is_absent ? nullptr : std::make_unique<Tensor>(input, session, -1));
    }
    for (const tvm_ascend::Value& output : launch[2].items) {
      outputs_.push_back(std::make_unique<Tensor>(output, session, GetOutputsSize()));
    }
    for (const tvm_ascend::Value& attr : launch[3].items) {
      attrs_.push_back(std::make_unique<AttrValue>(attr[0].text, attr[1]));
    }
  }

  std::string GetOpType() const { return type_; }
  uint32_t GetInputsSize() const { return static_cast<uint32_t>(inputs_.size()); }
  uint32_t GetOutputsSize() const { return static_cast<uint32_t>(outputs_.size()); }

  // These are null for what is absent.
  Tensor* Input(uint32_t index) const {
    return index < inputs_.size() ? inputs_[index].get() : nullptr;
  }
  Tensor* Output(uint32_t index) const {
    return index < outputs_.size() ? outputs_[index].get() : nullptr;
  }

  // "block_num" and "block_id" are always there.
  AttrValue* GetAttr(const std::string& name) const {
    for (const auto& attr : attrs_) {
      if (attr->name_ == name) return attr.get();
    }
    return nullptr;
  }

 private:
  friend class CpuKernelUtils;
  friend class CustCpuKernelUtils;

  tvm_ascend::Session session_;
  std::string type_;
  std::vector<std::unique_ptr<Tensor>> inputs_, outputs_;
  std::vector<std::unique_ptr<AttrValue>> attrs_;
};

}  // namespace aicpu
