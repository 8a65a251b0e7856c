// The element types and formats that the namespaces ge and aicpu share.
#pragma once

#if __cplusplus < 201703L
#error "The headers of tvm-ascend need -std=c++17 or later."
#endif

#include <cstdint>
#include <string>

#include "tvm_ascend/c_types.h"

namespace tvm_ascend::types {

#define TVM_ASCEND_TYPE(name, number, text, bytes) name = number,
#define TVM_ASCEND_FORMAT(name, number) name = number,
enum DataType : int { TVM_ASCEND_DATA_TYPES(TVM_ASCEND_TYPE) };
enum Format : int { TVM_ASCEND_FORMATS(TVM_ASCEND_FORMAT) };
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

}  // namespace tvm_ascend::types
