// The functional simulator: runs a kernel's programs on the host's threads.
#pragma once

#include <cstddef>
#include <span>

#include "kernel.h"
#include "soc.h"

namespace ascend {

// `tensors` has a pointer for each of kernel.tensors, workspaces included, to that many bytes.
// The calling thread calls `poll` several times a second; whatever it throws stops the launch.
// Throws KernelError on a fault. Several threads may launch at once.
// `sizes`, if any, take the place of kernel.sizes.
// Returns the overflow flag. `is_wide` asks for the wide float16 of overflow.h, and no saturation.
bool launch(const Kernel& kernel, const Soc& soc, std::span<std::byte* const> tensors,
            void (*poll)() = nullptr, bool is_wide = false,
            std::span<const std::int64_t> sizes = {});

// Whether TVM_ASCEND_POISON=1 asks for memory without a defined value to be filled with NaN.
// A launch does so for its cores' buffers and for its workspaces.
bool poison_mode();
void poison(std::byte* memory, std::size_t bytes);

}  // namespace ascend
