// The log and the checks of AI CPU kernels that need no context. A project's own header wins.
#pragma once

#include "tvm_ascend/log.h"

#define KERNEL_LOG_DEBUG(...) TVM_ASCEND_LOG_HERE("DEBUG", __VA_ARGS__)
#define KERNEL_LOG_INFO(...) TVM_ASCEND_LOG_HERE("INFO", __VA_ARGS__)
#define KERNEL_LOG_EVENT(...) TVM_ASCEND_LOG_HERE("INFO", __VA_ARGS__)
#define KERNEL_LOG_WARN(...) TVM_ASCEND_LOG_HERE("WARNING", __VA_ARGS__)
#define KERNEL_LOG_ERROR(...) TVM_ASCEND_LOG_HERE("ERROR", __VA_ARGS__)

// Kernels write these with and without a semicolon, so each is a bare statement.
#define KERNEL_CHECK_FALSE(condition, result, ...) \
  if (!(condition)) {                              \
    KERNEL_LOG_ERROR(__VA_ARGS__);                 \
    return result;                                 \
  }
#define KERNEL_CHECK_NULLPTR(pointer, result, ...) \
  KERNEL_CHECK_FALSE((pointer) != nullptr, result, __VA_ARGS__)
#define KERNEL_CHECK_NULLPTR_VOID(pointer, ...) KERNEL_CHECK_NULLPTR(pointer, , __VA_ARGS__)
#define KERNEL_HANDLE_ERROR(call, ...)              \
  if (const uint32_t tvm_ascend_status_ = (call)) { \
    KERNEL_LOG_ERROR(__VA_ARGS__);                  \
    return tvm_ascend_status_;                      \
  }
