// The vendor's name for a part of this header.
#pragma once

#include "tvm_ascend/op_host/tensor.h"
