#include "overflow_warning.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "overflow.h"
#include "variant.h"

namespace ascend::module {
namespace {

template <typename Element>
std::span<const Element> elements(const ffi::TensorView& tensor) {
  const char* data = static_cast<const char*>(tensor.data_ptr()) + tensor.byte_offset();
  return {reinterpret_cast<const Element*>(data), size_t(tensor.numel())};
}

bool holds_mask(const ffi::TensorView& tensor) {
  const auto is_mask = [](float x) { return x <= kMask; };
  const auto is_clamped = [](uint16_t bits) { return (bits & 0x7fff) == wide::kLargestBits; };
  return tensor.dtype().bits == 32 ? std::ranges::any_of(elements<float>(tensor), is_mask)
                                   : std::ranges::any_of(elements<uint16_t>(tensor), is_clamped);
}

}  // namespace

void warn_of_overflow(const std::string& place, bool saturates) {
  const std::string message = concat(
      place, ": a value overflows float16 and ",
      saturates ? "saturates at 65504" : "becomes infinite",
      ", where float32 would hold it. The outputs may be wrong. `tvm-ascend compare --fix` finds "
      "the nodes to hold in float32, with --keep-fp32 or keep_fp32=. A model warns only once.");
  if (Result* result = current_result()) result->warning = message;
  if (const auto warn = ffi::Function::GetGlobal("ascend.warn_of_overflow")) (*warn)(message);
}

bool overflows_float16(const ffi::TensorView& result, ffi::PackedArgs operands) {
  bool above = false, below = false;
  for (const float x : elements<float>(result)) {
    above |= (x >= kHalfOverflow) & (x < INFINITY);
    below |= (x <= -kHalfOverflow) & (x > -INFINITY);
  }
  for (int i = 0; below && i < operands.size(); ++i) {
    below = !holds_mask(operands[i].cast<ffi::TensorView>());
  }
  return above || below;
}

}  // namespace ascend::module
