// The element types, formats and statuses of AI CPU kernels.
#pragma once

#include <Eigen/Core>  // Eigen's own if it is on the include path, and otherwise only Eigen::half

#include "tvm_ascend/types.h"

#define AICPU_VISIBILITY

namespace aicpu {

using namespace tvm_ascend::types;

enum KernelStatus : uint32_t {
  KERNEL_STATUS_OK = 0,
  KERNEL_STATUS_PARAM_INVALID = 1,
  KERNEL_STATUS_INNER_ERROR = 2,
  KERNEL_STATUS_TIMEOUT = 3,
};

}  // namespace aicpu
