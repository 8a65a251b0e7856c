// The numbers of dtypes and formats, for the host side and kernels alike.
#pragma once

#include "tvm_ascend/c_types.h"
