// With ASCENDC_CUBE_ONLY the kernel runs on cube cores. Otherwise it runs on vector cores, and
// their cube core serves them from this macro on.
#pragma once

#include "kernel_operator.h"

#ifdef ASCENDC_CUBE_ONLY
#define TVM_ASCEND_IS_CUBE_ONLY true
#else
#define TVM_ASCEND_IS_CUBE_ONLY false
#endif

#define REGIST_MATMUL_OBJ(pipe, workspace, ...)                                    \
  if (::tvm_ascend::kernel::RegisterMatmuls(::tvm_ascend::kernel::Site::Here(),    \
                                            TVM_ASCEND_IS_CUBE_ONLY, __VA_ARGS__)) \
  return
