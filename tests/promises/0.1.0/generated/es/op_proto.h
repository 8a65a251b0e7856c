// Written by `tvm-ascend es generate`; do not edit.
#pragma once

#include "graph/operator_reg.h"

namespace ge {

REG_OP(CoreAdd)
    .INPUT(x)
    .INPUT(y)
    .OUTPUT(z)
    .ATTR(scale, Float, )
    .OP_END_FACTORY_REG(CoreAdd)

}  // namespace ge
