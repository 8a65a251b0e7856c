// The log of inference and verify functions. A project's own header wins.
#pragma once

#include "tvm_ascend/log.h"

// The first argument names the operator, as the error that shows these lines does already.
#define OP_LOGD(op, ...) TVM_ASCEND_LOG_HERE("DEBUG", __VA_ARGS__)
#define OP_LOGI(op, ...) TVM_ASCEND_LOG_HERE("INFO", __VA_ARGS__)
#define OP_LOGW(op, ...) TVM_ASCEND_LOG_HERE("WARNING", __VA_ARGS__)
#define OP_LOGE(op, ...) TVM_ASCEND_LOG_HERE("ERROR", __VA_ARGS__)
