// The tiling of a matrix product, as a field of tiling data that is declared with macros.
#pragma once

#include "kernel_tiling/kernel_tiling.h"
#include "register/tilingdata_base.h"

namespace optiling {

#define TVM_ASCEND_FIELD(name) TILING_DATA_FIELD_DEF(int32_t, name)
BEGIN_TILING_DATA_DEF(TCubeTiling)
TVM_ASCEND_CUBE_TILING_FIELDS(TVM_ASCEND_FIELD)
END_TILING_DATA_DEF
#undef TVM_ASCEND_FIELD

}  // namespace optiling
