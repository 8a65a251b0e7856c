// The log and the checks that operators of the vendor's open libraries use on the host side.
#pragma once

#include <cstdarg>
#include <cstdio>

// Code written for CANN counts on these.
#include <cmath>
#include <iostream>
#include <numeric>
#include <set>
#include <sstream>
#include <unordered_map>

#include "graph/utils/type_utils.h"
#include "securec.h"
#include "tvm_ascend/op_host/functions.h"

namespace tvm_ascend::op_host {

// The line is shown if the function then fails.
inline void LogError(const char* file, int line, const char* format, ...) {
  char text[500];
  va_list values;
  va_start(values, format);
  std::vsnprintf(text, sizeof text, format, values);
  va_end(values);
  Doubt(std::string(file) + ":" + std::to_string(line) + ": " + text);
}

}  // namespace tvm_ascend::op_host

// The first argument names the operator. As with the vendor's usual level, only errors are logged.
#ifndef OP_LOGE
#define OP_LOGD(...) static_cast<void>(0)
#define OP_LOGI OP_LOGD
#define OP_LOGW OP_LOGD
#define OP_LOGE(op, ...) ::tvm_ascend::op_host::LogError(__FILE__, __LINE__, __VA_ARGS__)
#endif

#define OP_CHECK_IF(condition, log, leave) \
  do {                                     \
    if (condition) {                       \
      log;                                 \
      leave;                               \
    }                                      \
  } while (false)

#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer)                          \
  OP_CHECK_IF((pointer) == nullptr, OP_LOGE(context, "%s is null", #pointer), \
              return ge::GRAPH_FAILED)

namespace Ops::Base {

inline std::string ToString(ge::DataType dtype) {
  return ge::TypeUtils::DataTypeToSerialString(dtype);
}
inline std::string ToString(ge::Format format) {
  return ge::TypeUtils::FormatToSerialString(format);
}

inline std::string ToString(const gert::Shape& shape) {
  std::string text = "[";
  for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) {
    text += (axis ? ", " : "") + std::to_string(shape[axis]);
  }
  return text + "]";
}

}  // namespace Ops::Base
