// The element types, formats and statuses of AI CPU kernels.
#pragma once

#include <Eigen/Core>  // Eigen's own if it is on the include path, and otherwise only Eigen::half

#include "tvm_ascend/types.h"

// CANN has them in status.h, so code written for it may well declare its own.
#if !TVM_ASCEND_IS_CANN && !TVM_ASCEND_IS_PROJECT
#include "tvm_ascend/kernel_status.h"
#endif

#define AICPU_VISIBILITY

namespace aicpu {

using namespace tvm_ascend::types;

// Headers that projects have copied from CANN mention these.
class AttrValueImpl;
class TensorImpl;
class TensorShapeImpl;

}  // namespace aicpu
