// Tiling data that is declared with macros. The kernel gets a plain struct with the same fields.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "tvm_ascend/op_host/unique_name.h"

namespace optiling {

// Each field is aligned to its elements' size. A nested struct, and the whole, are aligned to 8.
class TilingDef {
 public:
  struct Field {
    const char* name;
    std::string type;  // empty for a nested struct
    size_t element_bytes;
    size_t count;      // 0 unless it is an array
    ptrdiff_t offset;  // in this object, so that it holds for a copy too
  };

  size_t GetDataSize() const { return Packed().size(); }
  void SaveToBuffer(void* buffer, size_t capacity) const {
    const std::string bytes = Packed();
    if (bytes.size() > capacity) {
      throw std::length_error("SaveToBuffer has room for " + std::to_string(capacity) + " of the " +
                              std::to_string(bytes.size()) + " bytes of " + class_name_);
    }
    std::memcpy(buffer, bytes.data(), bytes.size());
  }

  const char* GetTilingClassName() const { return class_name_; }
  const std::vector<Field>& GetFieldInfo() const { return *fields_; }
  const TilingDef& GetNested(const Field& field) const {
    return *reinterpret_cast<const TilingDef*>(Place(field));
  }

 protected:
  explicit TilingDef(const char* name) : class_name_(name) {}

  template <class T>
  bool Declare(const char* name, const T* place, size_t count) {
    const ptrdiff_t offset = reinterpret_cast<const char*>(place) - reinterpret_cast<char*>(this);
    fields_->push_back({name, TypeName<T>(), sizeof(T), count, offset});
    return true;
  }

 private:
  template <class T>
  static std::string TypeName() {
    if constexpr (std::is_same_v<T, TilingDef>) {
      return "";
    } else if constexpr (std::is_enum_v<T>) {
      return TypeName<std::underlying_type_t<T>>();
    } else {
      static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "A tiling field holds numbers.");
      if (std::is_same_v<T, bool>) return "bool";
      if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "float" : "double";
      return (std::is_signed_v<T> ? "int" : "uint") + std::to_string(8 * sizeof(T)) + "_t";
    }
  }

  const char* Place(const Field& field) const {
    return reinterpret_cast<const char*>(this) + field.offset;
  }

  std::string Packed() const {
    std::string bytes;
    const auto align = [&](size_t unit) { bytes.resize((bytes.size() + unit - 1) / unit * unit); };
    for (const Field& field : *fields_) {
      if (field.type.empty()) {
        align(8);
        bytes += GetNested(field).Packed();
      } else {
        align(field.element_bytes);
        bytes.append(Place(field), field.element_bytes * (field.count ? field.count : 1));
      }
    }
    align(8);
    return bytes;
  }

  const char* class_name_;
  // It is never freed, so that the classes need no destructor. A process serves one call.
  std::vector<Field>* fields_ = new std::vector<Field>;
};

}  // namespace optiling

namespace tvm_ascend::op_host {

struct TilingClass {
  const char* owner;  // an operator's type, or that with _ and a tiling key
  const optiling::TilingDef* example;
};

inline std::vector<TilingClass>& TilingClasses() {
  static std::vector<TilingClass> all;
  return all;
}

}  // namespace tvm_ascend::op_host

// Two operators of a project may give different classes one name. All members are inlined, so that
// the linker has nothing to merge.
#define BEGIN_TILING_DATA_DEF(name)           \
  class name : public ::optiling::TilingDef { \
   public:                                    \
    [[gnu::always_inline]] name() : TilingDef(#name) {}

#define TILING_DATA_FIELD_DEF(type, name)                                      \
 public:                                                                       \
  [[gnu::always_inline]] void set_##name(type value) { name##_field = value; } \
  [[gnu::always_inline]] type get_##name() const { return name##_field; }      \
                                                                               \
 private:                                                                      \
  type name##_field{};                                                         \
  bool name##_declared = Declare(#name, &name##_field, 0);

#define TILING_DATA_FIELD_DEF_ARR(type, count, name)                 \
 public:                                                             \
  [[gnu::always_inline]] void set_##name(const type* values) {       \
    std::memmove(name##_field, values, sizeof name##_field);         \
  }                                                                  \
  [[gnu::always_inline]] type* get_##name() { return name##_field; } \
                                                                     \
 private:                                                            \
  type name##_field[count]{};                                        \
  bool name##_declared = Declare(#name, name##_field, count);

#define TILING_DATA_FIELD_DEF_STRUCT(type, name) \
 public:                                         \
  type name;                                     \
                                                 \
 private:                                        \
  bool name##_declared = Declare<::optiling::TilingDef>(#name, &name, 0);

// clang-format off
#define END_TILING_DATA_DEF };
// clang-format on

#define REGISTER_TILING_DATA_CLASS(owner, name)                              \
  TVM_ASCEND_AT_START = ::tvm_ascend::op_host::TilingClasses().emplace_back( \
      ::tvm_ascend::op_host::TilingClass{#owner, new name});
