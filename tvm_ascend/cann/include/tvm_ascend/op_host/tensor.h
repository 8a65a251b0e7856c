// Shapes and tensors, as tiling and inference functions see them.
#pragma once

#include <initializer_list>
#include <limits>

#include "graph/types.h"

namespace tvm_ascend::op_host {

// What the running function logged, or asked for in vain. A failure or a crash shows these lines.
inline std::string& Doubts() {
  static std::string lines;
  return lines;
}

inline void Doubt(const std::string& line) {
  if (Doubts().size() < 1000 && Doubts().find(line) == std::string::npos) Doubts() += line + "\n";
}

inline std::nullptr_t Missing(const std::string& what) {
  Doubt("It asked for " + what + ".");
  return nullptr;
}

}  // namespace tvm_ascend::op_host

namespace ge {

inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xff; }

inline int64_t GetSizeInBytes(int64_t elements, DataType dtype) {
  return elements < 0 || GetSizeByDataType(dtype) == 0 ? -1 : elements * GetSizeByDataType(dtype);
}

}  // namespace ge

namespace gert {

class Shape {
 public:
  static constexpr size_t kMaxDimNum = 25;
  static constexpr int64_t kInvalidDimValue = std::numeric_limits<int64_t>::min();

  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) {
    for (int64_t size : dims) AppendDim(size);
  }

  size_t GetDimNum() const { return rank_; }
  void SetDimNum(size_t rank) {
    if (rank > kMaxDimNum) throw std::length_error("a gert::Shape has at most 25 dimensions");
    rank_ = rank;
  }
  bool IsScalar() const { return rank_ == 0; }
  void SetScalar() { rank_ = 0; }

  int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? dims_[axis] : kInvalidDimValue; }
  void SetDim(size_t axis, int64_t size) {
    SetDimNum(std::max(rank_, axis + 1));
    dims_.at(axis) = size;
  }
  Shape& AppendDim(int64_t size) {
    SetDim(rank_, size);
    return *this;
  }
  const int64_t& operator[](size_t axis) const { return dims_.at(axis); }
  int64_t& operator[](size_t axis) { return dims_.at(axis); }

  int64_t GetShapeSize() const {
    int64_t size = 1;
    for (size_t axis = 0; axis < rank_; ++axis) {
      if (__builtin_mul_overflow(size, dims_[axis], &size)) return kInvalidDimValue;
    }
    return size;
  }

  bool operator==(const Shape& other) const {
    return rank_ == other.rank_ && std::equal(&dims_[0], &dims_[0] + rank_, &other.dims_[0]);
  }
  bool operator!=(const Shape& other) const { return !(*this == other); }

 private:
  size_t rank_ = 0;
  std::array<int64_t, kMaxDimNum> dims_{};
};

// The logical shape, and that of the array in memory. They differ only in a packed format.
class StorageShape {
 public:
  StorageShape() = default;
  StorageShape(std::initializer_list<int64_t> origin, std::initializer_list<int64_t> storage)
      : origin_(origin), storage_(storage) {}

  const Shape& GetOriginShape() const { return origin_; }
  const Shape& GetStorageShape() const { return storage_; }
  const Shape& GetShape() const { return origin_; }
  Shape& MutableOriginShape() { return origin_; }
  Shape& MutableStorageShape() { return storage_; }

  bool operator==(const StorageShape& other) const {
    return origin_ == other.origin_ && storage_ == other.storage_;
  }
  bool operator!=(const StorageShape& other) const { return !(*this == other); }

 private:
  Shape origin_, storage_;
};

class StorageFormat {
 public:
  StorageFormat() = default;
  StorageFormat(ge::Format origin, ge::Format storage) : origin_(origin), storage_(storage) {}

  ge::Format GetOriginFormat() const { return origin_; }
  ge::Format GetStorageFormat() const { return storage_; }

 private:
  ge::Format origin_ = ge::FORMAT_ND, storage_ = ge::FORMAT_ND;
};

class CompileTimeTensorDesc {
 public:
  ge::DataType GetDataType() const { return dtype_; }
  const StorageFormat& GetFormat() const { return format_; }
  ge::Format GetOriginFormat() const { return format_.GetOriginFormat(); }
  ge::Format GetStorageFormat() const { return format_.GetStorageFormat(); }
  void SetDataType(ge::DataType dtype) { dtype_ = dtype; }

 protected:
  ge::DataType dtype_ = ge::DT_UNDEFINED;
  StorageFormat format_;
};

class Tensor : public CompileTimeTensorDesc {
 public:
  Tensor() = default;
  Tensor(std::string port, const StorageShape& shape, StorageFormat format, ge::DataType dtype,
         const void* data)
      : port_(std::move(port)), shape_(shape), data_(data) {
    dtype_ = dtype;
    format_ = format;
  }

  const StorageShape& GetShape() const { return shape_; }
  StorageShape& GetShape() { return shape_; }
  const Shape& GetOriginShape() const { return shape_.GetOriginShape(); }
  const Shape& GetStorageShape() const { return shape_.GetStorageShape(); }
  int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
  size_t GetSize() const { return GetShapeSize() * ge::GetSizeByDataType(dtype_); }

  // Null, unless the input has ValueDepend and is a constant.
  const void* GetAddr() const {
    if (data_ != nullptr) return data_;
    return tvm_ascend::op_host::Missing("the value of '" + port_ +
                                        "', which needs ValueDepend and a constant");
  }
  template <class T>
  const T* GetData() const {
    return static_cast<const T*>(GetAddr());
  }

 private:
  std::string port_;
  StorageShape shape_;
  const void* data_ = nullptr;
};

template <class T>
class Range {
 public:
  Range() = default;
  explicit Range(T* both) : min_(both), max_(both) {}
  Range(T* min, T* max) : min_(min), max_(max) {}

  T* GetMin() const { return min_; }
  T* GetMax() const { return max_; }
  void SetMin(T* min) { min_ = min; }
  void SetMax(T* max) { max_ = max; }

 private:
  T* min_ = nullptr;
  T* max_ = nullptr;
};

}  // namespace gert
