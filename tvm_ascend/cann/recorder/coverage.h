// Follows which bytes of global memory the blocks store, so that no result is made of stale ones.
#pragma once

#include "operands.h"

namespace tvm_ascend::kernel {

enum class Access { read, store, atomic };

void NoteAccess(const Operand& view, Access access);
void BypassL2(int tensor);
void CheckCoverage();     // once all blocks have run
Value DescribeTensors();  // for each, whether it is touched, and whether it bypasses L2

}  // namespace tvm_ascend::kernel
