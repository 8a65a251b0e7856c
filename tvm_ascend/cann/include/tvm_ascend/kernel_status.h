// The statuses of AI CPU kernels.
#pragma once

#include <cstdint>

namespace aicpu {

enum KernelStatus : uint32_t {
  KERNEL_STATUS_OK = 0,
  KERNEL_STATUS_PARAM_INVALID = 1,
  KERNEL_STATUS_INNER_ERROR = 2,
  KERNEL_STATUS_TIMEOUT = 3,
};

}  // namespace aicpu
