// The log of an AI CPU kernel: CUST_KERNEL_LOG_INFO(ctx, "%d rows", rows).
#pragma once

#include "cpu_context.h"
#include "tvm_ascend/log.h"

namespace aicpu {

class CustCpuKernelUtils {
 public:
  __attribute__((format(printf, 5, 6))) static void Log(const CpuKernelContext& context,
                                                        const char* level, const char* file,
                                                        int line, const char* format, ...) {
    va_list values;
    va_start(values, format);
    tvm_ascend::LogList(context.session_, level, file, line, format, values);
    va_end(values);
  }
};

}  // namespace aicpu

#define TVM_ASCEND_LOG(context, level, ...) \
  ::aicpu::CustCpuKernelUtils::Log(context, level, __FILE__, __LINE__, __VA_ARGS__)
#define CUST_KERNEL_LOG_DEBUG(context, ...) TVM_ASCEND_LOG(context, "DEBUG", __VA_ARGS__)
#define CUST_KERNEL_LOG_INFO(context, ...) TVM_ASCEND_LOG(context, "INFO", __VA_ARGS__)
#define CUST_KERNEL_LOG_WARNING(context, ...) TVM_ASCEND_LOG(context, "WARNING", __VA_ARGS__)
#define CUST_KERNEL_LOG_ERROR(context, ...) TVM_ASCEND_LOG(context, "ERROR", __VA_ARGS__)
