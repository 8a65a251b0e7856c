// Tells the user that float16 has overflowed.
#pragma once

#include <tvm/ffi/container/tensor.h>

#include <string>

#include "saved_module.h"

namespace ascend::module {

// Raises Python's OverflowWarning, which throws if the user has made it an error.
void warn_of_overflow(const std::string& place, bool saturates);

// The AI CPU's test of a float32 result that it is about to round to float16. A negative overflow
// does not count if one of the operands holds a mask.
bool overflows_float16(const ffi::TensorView& result, ffi::PackedArgs operands);

}  // namespace ascend::module
