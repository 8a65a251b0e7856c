// Shapes, descriptions of tensors, and constant tensors. They are plain values.
#pragma once

#include "graph/types.h"

namespace ge {

constexpr int64_t UNKNOWN_DIM = -1;
constexpr int64_t UNKNOWN_DIM_NUM = -2;  // the only dimension of a shape of unknown rank

class Shape {
 public:
  Shape() = default;
  explicit Shape(const std::vector<int64_t>& dims) : dims_(dims) {}

  size_t GetDimNum() const { return dims_ == std::vector{UNKNOWN_DIM_NUM} ? 0 : dims_.size(); }
  int64_t GetDim(size_t index) const { return index < dims_.size() ? dims_[index] : 0; }
  std::vector<int64_t> GetDims() const { return dims_; }

  graphStatus SetDim(size_t index, int64_t size) {
    if (index >= dims_.size()) return GRAPH_FAILED;
    dims_[index] = size;
    return GRAPH_SUCCESS;
  }

  // The number of elements: -1 if it is unknown and, as the vendor has it, 0 for a scalar.
  int64_t GetShapeSize() const {
    int64_t product = dims_.empty() ? 0 : 1;
    for (int64_t size : dims_) {
      if (size < 0) return UNKNOWN_DIM;
      product *= size;
    }
    return product;
  }

 private:
  std::vector<int64_t> dims_;
};

class TensorDesc {
 public:
  TensorDesc() = default;
  explicit TensorDesc(Shape shape, Format format = FORMAT_ND, DataType type = DT_FLOAT)
      : shape_(std::move(shape)), format_(format), type_(type) {}

  Shape GetShape() const { return shape_; }
  Shape GetOriginShape() const { return shape_; }
  Format GetFormat() const { return format_; }
  Format GetOriginFormat() const { return format_; }
  DataType GetDataType() const { return type_; }
  void SetShape(const Shape& shape) { shape_ = shape; }
  void SetOriginShape(const Shape& shape) { shape_ = shape; }
  void SetFormat(Format format) { format_ = format; }
  void SetOriginFormat(Format format) { format_ = format; }
  void SetDataType(DataType type) { type_ = type; }

  tvm_ascend::Value ToValue() const { return tvm_ascend::List(type_, shape_.GetDims()); }
  bool FromValue(const tvm_ascend::Value& value) {
    *this = TensorDesc(Shape(value[1].As<std::vector<int64_t>>()), FORMAT_ND,
                       DataTypeNamed(value[0].text));
    return true;
  }

 private:
  Shape shape_;
  Format format_ = FORMAT_ND;
  DataType type_ = DT_FLOAT;
};

class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(const TensorDesc& desc) : desc_(desc) {}
  Tensor(const TensorDesc& desc, const uint8_t* data, size_t size) : desc_(desc) {
    SetData(data, size);
  }
  Tensor(const TensorDesc& desc, const std::vector<uint8_t>& data) : desc_(desc), data_(data) {}

  TensorDesc GetTensorDesc() const { return desc_; }
  DataType GetDataType() const { return desc_.GetDataType(); }
  const uint8_t* GetData() const { return data_.data(); }
  uint8_t* GetData() { return data_.data(); }
  size_t GetSize() const { return data_.size(); }

  graphStatus SetTensorDesc(const TensorDesc& desc) {
    desc_ = desc;
    return GRAPH_SUCCESS;
  }

  graphStatus SetData(const std::vector<uint8_t>& data) {
    return SetData(data.data(), data.size());
  }
  graphStatus SetData(const uint8_t* data, size_t size) {
    if (data == nullptr && size != 0) return GRAPH_FAILED;
    data_ = std::vector<uint8_t>(data, data + size);
    return GRAPH_SUCCESS;
  }

  tvm_ascend::Value ToValue() const {
    tvm_ascend::Value array = desc_.ToValue();
    array.tag = tvm_ascend::Value::kArray;
    array.items.emplace_back(std::string(data_.begin(), data_.end()), tvm_ascend::Value::kBytes);
    return array;
  }

  bool FromValue(const tvm_ascend::Value& value) {
    if (value.tag != tvm_ascend::Value::kArray) return false;
    data_.assign(value[2].text.begin(), value[2].text.end());
    return desc_.FromValue(value);
  }

 private:
  TensorDesc desc_;
  std::vector<uint8_t> data_;
};

}  // namespace ge
