// The attributes of one call, by their position in the prototype.
#pragma once

#include "tvm_ascend/op_host/tensor.h"

namespace gert {

class ContinuousVector {
 public:
  ContinuousVector(const void* data, size_t size) : data_(data), size_(size) {}

  size_t GetSize() const { return size_; }
  size_t GetCapacity() const { return size_; }
  const void* GetData() const { return data_; }

 private:
  const void* data_;
  size_t size_;
};

template <class T>
class TypedContinuousVector : public ContinuousVector {
 public:
  using ContinuousVector::ContinuousVector;
  const T* GetData() const { return static_cast<const T*>(ContinuousVector::GetData()); }
};

class ContinuousVectorVector : public ContinuousVector {
 public:
  using ContinuousVector::ContinuousVector;
  const ContinuousVector* Get(size_t index) const {
    return index < GetSize() ? static_cast<const ContinuousVector*>(GetData()) + index : nullptr;
  }
};

class RuntimeAttrs {
 public:
  struct Entry {
    std::string name, type;  // as "list_int"
    const void* value;       // an int64_t for "int" and "bool"
  };

  RuntimeAttrs() = default;
  explicit RuntimeAttrs(std::vector<Entry> entries) : entries_(std::move(entries)) {}

  size_t GetAttrNum() const { return entries_.size(); }

  template <class T>
  const T* GetAttrPointer(size_t index) const {
    if (index >= entries_.size()) {
      return tvm_ascend::op_host::Missing("the attribute " + std::to_string(index) +
                                          ", which the prototype does not have");
    }
    const Entry& entry = entries_[index];
    if (!Reads<std::remove_cv_t<T>>(entry.type)) {
      throw std::invalid_argument("the attribute '" + entry.name + "' is of type " + entry.type +
                                  ", and is read as another type");
    }
    return static_cast<const T*>(entry.value);
  }

  const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
  const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
  const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
  const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }
  const TypedContinuousVector<int64_t>* GetListInt(size_t index) const {
    return GetAttrPointer<TypedContinuousVector<int64_t>>(index);
  }
  const TypedContinuousVector<float>* GetListFloat(size_t index) const {
    return GetAttrPointer<TypedContinuousVector<float>>(index);
  }
  const ContinuousVectorVector* GetListListInt(size_t index) const {
    return GetAttrPointer<ContinuousVectorVector>(index);
  }

 private:
  // The vendor's library does not check this, and the function then reads other bits.
  template <class T>
  static bool Reads(const std::string& type) {
    if (std::is_void_v<T>) return true;
    if (type == "string") return std::is_same_v<T, char>;
    if (type == "float") return std::is_same_v<T, float>;
    if (type == "int" || type == "bool") return std::is_integral_v<T> || std::is_enum_v<T>;
    if (type == "list_list_int") return std::is_same_v<T, ContinuousVectorVector>;
    if (std::is_same_v<T, ContinuousVector>) return true;
    if (type == "list_int") {
      return std::is_same_v<T, TypedContinuousVector<int64_t>> ||
             std::is_same_v<T, TypedContinuousVector<uint64_t>>;
    }
    if (type == "list_float") return std::is_same_v<T, TypedContinuousVector<float>>;
    return std::is_same_v<T, TypedContinuousVector<bool>> ||
           std::is_same_v<T, TypedContinuousVector<uint8_t>>;
  }

  std::vector<Entry> entries_;
};

}  // namespace gert
