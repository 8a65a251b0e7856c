// The inputs and outputs of an AI CPU kernel: dense, row-major, and valid until Compute returns.
#pragma once

#include <memory>
#include <optional>

#include "cpu_types.h"
#include "tvm_ascend/message.h"

namespace aicpu {

class TensorShape {
 public:
  int32_t GetDims() const { return static_cast<int32_t>(dims_.size()); }
  int64_t GetDimSize(int32_t index) const {
    return index >= 0 && index < GetDims() ? dims_[static_cast<size_t>(index)] : 0;
  }
  std::vector<int64_t> GetDimSizes() const { return dims_; }
  Format GetFormat() const { return FORMAT_ND; }

  // Whether it is an output whose shape is for the kernel to set.
  bool GetUnknownRank() const { return is_open_; }

  // -1 while a size is open.
  int64_t NumElements() const {
    int64_t product = 1;
    for (int64_t size : dims_) {
      if (size < 0) return -1;
      product *= size;
    }
    return product;
  }

  // Gives a `shape_depends_on_compute` output its shape, once. What was already written stays.
  void SetDimSizes(const std::vector<int64_t>& dims) {
    if (output_ < 0) throw std::logic_error("the shape of an input cannot be set");
    const tvm_ascend::Reply reply = session_.Call("set_output_shape", output_, dims);
    if (!reply.ok) throw std::invalid_argument(reply.value.text);
    dims_ = dims;
  }

 private:
  friend class Tensor;

  std::vector<int64_t> dims_;
  tvm_ascend::Session session_;
  int64_t output_ = -1;
  bool is_open_ = false;
};

class Tensor {
 public:
  // `fields` are the dtype, the dimensions, the address and, for an output, whether its shape is
  // open. `output` is -1 for an input.
  Tensor(const tvm_ascend::Value& fields, tvm_ascend::Session session, int64_t output)
      : type_(fields[0].As<DataType>()),
        address_(fields[2].number),
        shape_(std::make_shared<TensorShape>()) {
    shape_->dims_ = fields[1].As<std::vector<int64_t>>();
    shape_->is_open_ = output >= 0 && fields[3].As<bool>();
    shape_->session_ = session;
    shape_->output_ = output;
  }

  DataType GetDataType() const { return type_; }
  std::shared_ptr<TensorShape> GetTensorShape() const { return shape_; }
  int64_t NumElements() const { return shape_->NumElements(); }

  // It is kept to be read back. The shape alone says how much of an output counts.
  void SetDataSize(uint64_t bytes) { bytes_ = bytes; }
  uint64_t GetDataSize() const {
    if (bytes_) return *bytes_;
    return NumElements() < 0 ? 0 : static_cast<uint64_t>(CalcDataSizeByShape());
  }
  int64_t CalcDataSizeByShape() const {
    return NumElements() < 0 ? -1 : NumElements() * GetSizeByDataType(type_);
  }

  bool SetTensorShape(const TensorShape* shape) {
    if (shape != nullptr) shape_->SetDimSizes(shape->GetDimSizes());
    return shape != nullptr;
  }

  // An open output has room for any shape, so its data may be written before the shape is set.
  void* GetData() const { return reinterpret_cast<void*>(address_); }

 private:
  DataType type_;
  int64_t address_;
  std::shared_ptr<TensorShape> shape_;
  std::optional<uint64_t> bytes_;
};

}  // namespace aicpu
