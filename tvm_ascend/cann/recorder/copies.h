// What the cube's calls share with the copies.
#pragma once

#include "sync.h"

namespace tvm_ascend::kernel {

bool StoresAtomically();
void MoveParameters(Place target, Place source, int64_t count);  // a bias, or scales, out of L1

}  // namespace tvm_ascend::kernel
