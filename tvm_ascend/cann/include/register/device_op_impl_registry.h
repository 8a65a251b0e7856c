// A tiling function for the AI CPU. It runs when compiling, if the operator has no other.
#pragma once

#include "tvm_ascend/op_host/functions.h"

#define DEVICE_IMPL_OP_OPTILING(type) \
  TVM_ASCEND_AT_START = ::tvm_ascend::op_host::Registration(#type, true)
