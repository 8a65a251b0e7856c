// The statuses of AI CPU kernels. This folder is searched last, so a project's own header wins.
#pragma once

#include "tvm_ascend/kernel_status.h"
