// Ascend C for a kernel that tvm-ascend records. docs/ascend-c.md lists what is here.
#pragma once

#include "tvm_ascend/ascendc/arithmetic.h"
#include "tvm_ascend/ascendc/arranging.h"
#include "tvm_ascend/ascendc/copies.h"
#include "tvm_ascend/ascendc/cube.h"
#include "tvm_ascend/ascendc/filling.h"
#include "tvm_ascend/ascendc/matmul.h"
#include "tvm_ascend/ascendc/printing.h"
#include "tvm_ascend/ascendc/queues.h"
#include "tvm_ascend/ascendc/reductions.h"
#include "tvm_ascend/ascendc/selection.h"
#include "tvm_ascend/ascendc/tiling_data.h"

#if TVM_ASCEND_FOLLOWS_VALUES
using TvmAscendFloat = tvm_ascend::kernel::Float;
#define float TvmAscendFloat
#endif
