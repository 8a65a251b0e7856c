// Registers an operator's functions apart from its OpDef. Passes include it for the types it
// brings.
#pragma once

#include "graph/operator_reg.h"
#include "tvm_ascend/op_host/functions.h"

#define IMPL_OP(type) TVM_ASCEND_AT_START = ::tvm_ascend::op_host::Registration(#type)
#define IMPL_OP_INFERSHAPE(type) IMPL_OP(type)
#define IMPL_OP_OPTILING(type) IMPL_OP(type)
