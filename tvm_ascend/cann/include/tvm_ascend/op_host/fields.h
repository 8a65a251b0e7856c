// The inputs, outputs and attributes of an OpDef. records.py reads what they become.
#pragma once

#include <list>

#include "graph/types.h"

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC };
enum class FollowType : uint32_t { ALL, DTYPE, FORMAT, SHAPE };
enum class DependScope : uint32_t { ALL, TILING };
enum class ScalarType : uint32_t {
  UINT64,
  INT64,
  UINT32,
  INT32,
  UINT16,
  INT16,
  UINT8,
  INT8,
  FLOAT32,
  FLOAT16
};

struct ScalarVar {
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  ScalarVar(ScalarType type, Number number) : type(type), number(number) {}

  ScalarType type;
  tvm_ascend::Value number;
};

class OpParamDef {
 public:
  explicit OpParamDef(const char* name) : name_(name) {}

  OpParamDef& ParamType(Option kind) { return Set(kind_, kind); }
  OpParamDef& DataType(std::vector<ge::DataType> dtypes) { return Set(dtypes_, dtypes); }
  OpParamDef& DataTypeList(std::vector<ge::DataType> dtypes) { return Set(dtype_list_, dtypes); }
  OpParamDef& Format(std::vector<ge::Format> formats) { return Set(formats_, formats); }
  OpParamDef& FormatList(std::vector<ge::Format> formats) { return Set(format_list_, formats); }
  // Shapes are known when a kernel is built, so these count only in the absence of the two above.
  OpParamDef& UnknownShapeFormat(std::vector<ge::Format> formats) {
    return Set(other_formats_, formats);
  }

  OpParamDef& Follow(const char* input, FollowType what = FollowType::ALL) {
    if (what == FollowType::ALL || what == FollowType::DTYPE) dtype_of_ = input;
    if (what == FollowType::ALL || what == FollowType::FORMAT) format_of_ = input;
    if (what == FollowType::ALL || what == FollowType::SHAPE) shape_of_ = input;
    return *this;
  }
  OpParamDef& ValueDepend(Option need, DependScope = DependScope::ALL) {
    return Set(value_depend_, need);
  }
  OpParamDef& OutputShapeDependOnCompute() { return Set(shape_depends_on_compute_, true); }

  OpParamDef& InitValue(uint64_t value) { return InitValue(ScalarVar(ScalarType::UINT64, value)); }
  OpParamDef& InitValue(const ScalarVar& value) { return Set(initial_, {value}); }
  OpParamDef& InitValue(const std::vector<ScalarVar>& values) { return Set(initial_, values); }

  // These steer the vendor's generated single-operator API and its choice among binaries.
  OpParamDef& AutoContiguous() { return *this; }
  OpParamDef& IgnoreContiguous() { return *this; }
  OpParamDef& Scalar() { return *this; }
  OpParamDef& ScalarList() { return *this; }
  OpParamDef& To(ge::DataType) { return *this; }
  OpParamDef& To(const char*) { return *this; }
  OpParamDef& DataTypeForBinQuery(std::vector<ge::DataType>) { return *this; }
  OpParamDef& FormatForBinQuery(std::vector<ge::Format>) { return *this; }
  OpParamDef& Version(uint32_t) { return *this; }
  OpParamDef& Comment(const char*) { return *this; }

  std::string name_, dtype_of_, format_of_, shape_of_;
  Option kind_ = REQUIRED, value_depend_ = IGNORE;
  std::vector<ge::DataType> dtypes_, dtype_list_;
  std::vector<ge::Format> formats_, format_list_, other_formats_;
  bool shape_depends_on_compute_ = false;
  std::vector<ScalarVar> initial_;

 private:
  template <class T>
  OpParamDef& Set(T& field, const T& value) {
    field = value;
    return *this;
  }
};

class OpAttrDef {
 public:
  explicit OpAttrDef(const char* name) : name_(name) {}

  OpAttrDef& AttrType(Option need) {
    is_required_ = need != OPTIONAL;
    return *this;
  }

#define TVM_ASCEND_ATTR_TYPE(Name, Type)       \
  OpAttrDef& Name() { return Set(#Name, {}); } \
  OpAttrDef& Name(Type value) { return Set(#Name, value); }
  TVM_ASCEND_ATTR_TYPE(Bool, bool)
  TVM_ASCEND_ATTR_TYPE(Float, float)
  TVM_ASCEND_ATTR_TYPE(Int, int64_t)
  TVM_ASCEND_ATTR_TYPE(String, const char*)
  TVM_ASCEND_ATTR_TYPE(ListBool, std::vector<bool>)
  TVM_ASCEND_ATTR_TYPE(ListFloat, std::vector<float>)
  TVM_ASCEND_ATTR_TYPE(ListInt, std::vector<int64_t>)
  TVM_ASCEND_ATTR_TYPE(ListListInt, std::vector<std::vector<int64_t>>)
#undef TVM_ASCEND_ATTR_TYPE

  OpAttrDef& Version(uint32_t) { return *this; }
  OpAttrDef& Comment(const char*) { return *this; }

  std::string name_, type_;
  bool is_required_ = true;
  tvm_ascend::Value default_;

 private:
  OpAttrDef& Set(const char* type, tvm_ascend::Value value) {
    type_ = type;
    default_ = std::move(value);
    return *this;
  }
};

}  // namespace ops

namespace tvm_ascend::op_host {

// The field of that name, which is added if it is new.
template <class Field>
Field& Named(std::list<Field>& fields, const char* name) {
  for (Field& field : fields) {
    if (field.name_ == name) return field;
  }
  return fields.emplace_back(name);
}

struct Ports {
  ops::OpParamDef& Input(const char* name) { return Named(inputs_, name); }
  ops::OpParamDef& Output(const char* name) { return Named(outputs_, name); }

  std::list<ops::OpParamDef> inputs_, outputs_;
};

}  // namespace tvm_ascend::op_host
