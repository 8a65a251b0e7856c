// Conversion of any element type to any other, in any rounding, one element at a time.
#pragma once

#include "simd.h"

namespace ascend {

// The exact value of an element.
long double value_of(Dtype dtype, const std::byte* element, bool is_wide = false);

// An integer result saturates, and NaN gives it 0. From fp32 to fp32 rounds to a whole number.
void convert_elements(Dtype to, Dtype from, Rounding rounding, Rows dst, Rows src, Region region);

}  // namespace ascend
