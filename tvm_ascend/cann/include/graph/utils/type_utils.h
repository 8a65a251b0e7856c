// The sizes and names of dtypes and formats.
#pragma once

#include "graph/types.h"

namespace ge {

struct TypeUtils {
  static bool GetDataTypeLength(DataType dtype, uint32_t& bytes) {
    if (GetSizeByDataType(dtype) == 0) return false;
    bytes = static_cast<uint32_t>(GetSizeByDataType(dtype));
    return true;
  }

  static std::string DataTypeToSerialString(DataType dtype) {
#define TVM_ASCEND_NAME(name, number, text, bytes) \
  if (dtype == name) return #name;
    TVM_ASCEND_DATA_TYPES(TVM_ASCEND_NAME)
#undef TVM_ASCEND_NAME
    return "UNDEFINED";
  }
  static std::string FormatToSerialString(Format format) { return GetFormatName(format); }
  static AscendString DataTypeToAscendString(DataType dtype) {
    return DataTypeToSerialString(dtype);
  }
  static AscendString FormatToAscendString(Format format) { return GetFormatName(format); }
};

}  // namespace ge
