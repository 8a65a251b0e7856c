// Shapes, descriptions of tensors, and constant tensors.
#pragma once

#include <optional>

#include "graph/types.h"

namespace ge {

constexpr int64_t UNKNOWN_DIM = -1;
constexpr int64_t UNKNOWN_DIM_NUM = -2;  // the only dimension of a shape of unknown rank
const std::vector<int64_t> UNKNOWN_SHAPE = {UNKNOWN_DIM};
const std::vector<int64_t> UNKNOWN_RANK = {UNKNOWN_DIM_NUM};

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
  Format GetFormat() const { return format_; }
  DataType GetDataType() const { return type_; }
  void SetShape(const Shape& shape) { shape_ = shape; }
  void SetFormat(Format format) { format_ = format; }
  void SetDataType(DataType type) { type_ = type; }

  void Update(const Shape& shape, Format format = FORMAT_ND, DataType type = DT_FLOAT) {
    shape_ = shape;
    format_ = format;
    type_ = type;
  }

  graphStatus SetUnknownDimNumShape() {
    shape_ = Shape({UNKNOWN_DIM_NUM});
    return GRAPH_SUCCESS;
  }

  // Only code written for CANN has an origin apart from the shape and the format.
  Shape GetOriginShape() const { return origin_shape_.value_or(shape_); }
  Format GetOriginFormat() const { return origin_format_.value_or(format_); }
  void SetOriginShape(const Shape& shape) {
    (tvm_ascend::kWrittenForCann ? origin_shape_.emplace() : shape_) = Shape(shape);
  }
  void SetOriginFormat(Format format) {
    (tvm_ascend::kWrittenForCann ? origin_format_.emplace() : format_) = format;
  }

  // The least and the greatest size of each axis. A greatest size of -1 sets no limit.
  graphStatus GetShapeRange(std::vector<std::pair<int64_t, int64_t>>& range) const {
    range = range_;
    return GRAPH_SUCCESS;
  }
  graphStatus SetShapeRange(const std::vector<std::pair<int64_t, int64_t>>& range) {
    range_ = range;
    return GRAPH_SUCCESS;
  }

  // These are kept for whoever reads them back.
  std::string GetName() const { return name_.GetString(); }
  graphStatus GetName(AscendString& name) const {
    name = name_;
    return GRAPH_SUCCESS;
  }
  int64_t GetSize() const { return size_; }
  int64_t GetRealDimCnt() const { return real_dims_; }
  Placement GetPlacement() const { return placement_; }
  void SetName(const AscendString& name) { name_ = name; }
  void SetSize(int64_t bytes) { size_ = bytes; }
  void SetRealDimCnt(int64_t count) { real_dims_ = count; }
  void SetPlacement(Placement placement) { placement_ = placement; }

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
  std::optional<Shape> origin_shape_;
  std::optional<Format> origin_format_;
  std::vector<std::pair<int64_t, int64_t>> range_;
  AscendString name_;
  int64_t size_ = 0, real_dims_ = 0;
  Placement placement_ = kPlacementHost;
};

// In code written for CANN a copy is a second handle of one tensor, and only a Clone is
// independent.
class Tensor {
 public:
  using DeleteFunc = std::function<void(uint8_t*)>;

  Tensor() = default;
  explicit Tensor(const TensorDesc& desc) { SetTensorDesc(desc); }
  Tensor(const TensorDesc& desc, const uint8_t* data, size_t size) : Tensor(desc) {
    SetData(data, size);
  }
  Tensor(const TensorDesc& desc, const std::vector<uint8_t>& data) : Tensor(desc) { SetData(data); }

  TensorDesc GetTensorDesc() const { return held_->desc; }
  DataType GetDataType() const { return held_->desc.GetDataType(); }
  Format GetFormat() const { return held_->desc.GetFormat(); }
  Format GetOriginFormat() const { return held_->desc.GetOriginFormat(); }
  Placement GetPlacement() const { return held_->desc.GetPlacement(); }
  size_t GetShapeDimNum() const { return held_->desc.GetShape().GetDimNum(); }
  int64_t GetShapeDim(size_t axis) const { return held_->desc.GetShape().GetDim(axis); }
  size_t GetOriginShapeDimNum() const { return held_->desc.GetOriginShape().GetDimNum(); }
  int64_t GetOriginShapeDim(size_t axis) const { return held_->desc.GetOriginShape().GetDim(axis); }
  Tensor Clone() const { return Tensor(held_->desc, held_->data); }
  const uint8_t* GetData() const { return held_->data.data(); }
  uint8_t* GetData() { return held_->data.data(); }
  size_t GetSize() const { return held_->data.size(); }

  graphStatus SetTensorDesc(const TensorDesc& desc) {
    held_->desc = desc;
    return GRAPH_SUCCESS;
  }

  graphStatus SetDataType(DataType type) {
    held_->desc.SetDataType(type);
    return GRAPH_SUCCESS;
  }
  graphStatus SetFormat(Format format) {
    held_->desc.SetFormat(format);
    return GRAPH_SUCCESS;
  }
  graphStatus SetOriginFormat(Format format) {
    held_->desc.SetOriginFormat(format);
    return GRAPH_SUCCESS;
  }
  graphStatus SetPlacement(Placement placement) {
    held_->desc.SetPlacement(placement);
    return GRAPH_SUCCESS;
  }

  // Whether the bytes fill the shape.
  graphStatus IsValid() const {
    int64_t bytes = GetSizeByDataType(GetDataType());
    for (int64_t size : held_->desc.GetShape().GetDims()) bytes *= size;
    return bytes == static_cast<int64_t>(held_->data.size()) ? GRAPH_SUCCESS : GRAPH_FAILED;
  }

  // The bytes are copied. `release` is called when the last copy of this tensor is gone.
  graphStatus SetData(uint8_t* data, size_t size, const DeleteFunc& release) {
    const graphStatus status = SetData(data, size);
    if (status == GRAPH_SUCCESS && release) held_->given.reset(data, release);
    return status;
  }
  graphStatus SetData(const std::vector<uint8_t>& data) {
    return SetData(data.data(), data.size());
  }
  graphStatus SetData(const uint8_t* data, size_t size) {
    if (data == nullptr && size != 0) return GRAPH_FAILED;
    held_->data = std::vector<uint8_t>(data, data + size);
    return GRAPH_SUCCESS;
  }

  tvm_ascend::Value ToValue() const {
    tvm_ascend::Value array = held_->desc.ToValue();
    array.tag = tvm_ascend::Value::kArray;
    array.items.emplace_back(std::string(held_->data.begin(), held_->data.end()),
                             tvm_ascend::Value::kBytes);
    return array;
  }

  bool FromValue(const tvm_ascend::Value& value) {
    if (value.tag != tvm_ascend::Value::kArray) return false;
    *this = Tensor();  // its copies keep what they had
    held_->data.assign(value[2].text.begin(), value[2].text.end());
    return held_->desc.FromValue(value);
  }

 private:
  struct Contents {
    TensorDesc desc;
    std::vector<uint8_t> data;
    std::shared_ptr<uint8_t> given;
  };

  struct Own {
    Contents* operator->() { return &contents; }
    const Contents* operator->() const { return &contents; }
    Contents contents;
  };

  // It has no move, so that no tensor is ever without contents.
  struct Shared {
    Shared() : contents(std::make_shared<Contents>()) {}
    Shared(const Shared&) = default;
    Shared& operator=(const Shared&) = default;
    Contents* operator->() const { return contents.get(); }
    std::shared_ptr<Contents> contents;
  };

  std::conditional_t<tvm_ascend::kWrittenForCann, Shared, Own> held_;
};

}  // namespace ge
