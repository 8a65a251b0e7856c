// A name for a static variable whose initialiser registers something.
#pragma once

#define TVM_ASCEND_NUMBERED_(number) tvm_ascend_registered_##number
#define TVM_ASCEND_NUMBERED(number) TVM_ASCEND_NUMBERED_(number)
#define TVM_ASCEND_AT_START [[maybe_unused]] static const auto TVM_ASCEND_NUMBERED(__COUNTER__)
