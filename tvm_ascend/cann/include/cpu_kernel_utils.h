// Sharing a kernel's loop among the AI CPU's cores.
#pragma once

#include "cpu_context.h"

namespace aicpu {

// Its functions are always emitted, for a project that declares them in a header of its own.
class CpuKernelUtils {
 public:
  __attribute__((used)) static uint32_t GetCPUNum(const CpuKernelContext& context) {
    return context.session_.Call("core_count").value.As<uint32_t>();
  }

  // Calls work(begin, end) for shards of at least `least` that cover [0, total). They take turns on
  // the caller's thread.
  __attribute__((used)) static uint32_t ParallelFor(
      const CpuKernelContext& context, int64_t total, int64_t least,
      const std::function<void(int64_t, int64_t)>& work) {
    if (total < 0 || !work) return 1;  // PARAM_INVALID
    const int64_t cores = GetCPUNum(context);
    const int64_t size = std::max({least, (total + cores - 1) / cores, int64_t{1}});
    for (int64_t begin = 0; begin < total; begin += size) {
      work(begin, begin + std::min(size, total - begin));
    }
    return 0;
  }
};

}  // namespace aicpu
