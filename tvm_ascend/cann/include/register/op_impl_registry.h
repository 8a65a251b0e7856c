// Registers an operator's functions apart from its OpDef. Passes include it for the types it
// brings.
#pragma once

#include "graph/operator_reg.h"
#include "tvm_ascend/op_host/functions.h"
