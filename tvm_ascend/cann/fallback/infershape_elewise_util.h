// A header of the vendor's open operator libraries. A project's own wins.
#pragma once

#include "tvm_ascend/op_host/ops_base.h"
