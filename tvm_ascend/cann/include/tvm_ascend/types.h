// The element types and formats that the namespaces ge and aicpu share.
#pragma once

#if __cplusplus < 201703L
#error "The headers of tvm-ascend need -std=c++17 or later."
#endif

#include <cstdint>
#include <string>

#include "tvm_ascend/c_types.h"

// Only the include folder of the vendor's dialect has this header.
#if __has_include("tvm_ascend/cann.h")
#define TVM_ASCEND_IS_CANN 1
#else
#define TVM_ASCEND_IS_CANN 0
#endif

// It is 1 in the build of an operator project, where REG_OP registers its prototype.
#ifndef TVM_ASCEND_IS_PROJECT
#define TVM_ASCEND_IS_PROJECT 0
#endif

namespace tvm_ascend {

constexpr bool kCann = TVM_ASCEND_IS_CANN;
constexpr bool kWrittenForCann = kCann || TVM_ASCEND_IS_PROJECT;

#define TVM_ASCEND_NAME(name, number) &#name[sizeof "FORMAT"],
constexpr const char* kFormatNames[] = {TVM_ASCEND_FORMATS(TVM_ASCEND_NAME)};  // by number
#undef TVM_ASCEND_NAME

}  // namespace tvm_ascend

namespace tvm_ascend::types {

#define TVM_ASCEND_TYPE(name, number, text, bytes) name = number,
#define TVM_ASCEND_FORMAT(name, number) name = number,
enum DataType : int { TVM_ASCEND_DATA_TYPES(TVM_ASCEND_TYPE) DT_MAX };
enum Format : int { TVM_ASCEND_FORMATS(TVM_ASCEND_FORMAT) FORMAT_MAX = 255 };
#undef TVM_ASCEND_TYPE
#undef TVM_ASCEND_FORMAT

struct DataTypeRow {
  DataType type;
  const char* name;
  int bytes;
};

#define TVM_ASCEND_ROW(name, number, text, bytes) {name, text, bytes},
constexpr DataTypeRow kDataTypes[] = {TVM_ASCEND_DATA_TYPES(TVM_ASCEND_ROW)};
#undef TVM_ASCEND_ROW

inline DataTypeRow RowOf(DataType type) {
  for (const DataTypeRow& row : kDataTypes) {
    if (row.type == type) return row;
  }
  return {DT_UNDEFINED, "", 0};
}

inline DataType DataTypeNamed(const std::string& name) {
  for (const DataTypeRow& row : kDataTypes) {
    if (name == row.name) return row.type;
  }
  return DT_UNDEFINED;
}

inline int GetSizeByDataType(DataType type) { return RowOf(type).bytes; }

// "NCHW" for FORMAT_NCHW.
inline const char* GetFormatName(Format format) {
  return format >= 0 && format < FORMAT_END ? kFormatNames[format] : "unknown";
}

}  // namespace tvm_ascend::types

#if TVM_ASCEND_IS_CANN
#include "tvm_ascend/cann.h"
#endif
