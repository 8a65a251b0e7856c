#include "rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace ascend {
namespace {

using std::int64_t, std::uint64_t;
using Exact = long double;

struct FloatFormat {
  int fraction_bits, bias;

  uint64_t infinity() const { return uint64_t(2 * bias + 1) << fraction_bits; }
};

// All zero for an integer.
FloatFormat format_of(Dtype dtype) {
  if (dtype == Dtype::float32) return {23, 127};
  if (dtype == Dtype::bfloat16) return {7, 127};
  return dtype == Dtype::float16 ? FloatFormat{10, 15} : FloatFormat{};
}

bool is_unsigned(Dtype dtype) { return name_of(dtype).front() == 'u'; }

Exact to_whole(Exact x, Rounding rounding) {
  // clang-format off
  switch (rounding) {
    case Rounding::RINT: return std::rint(x);
    case Rounding::ROUND: return std::round(x);
    case Rounding::FLOOR: return std::floor(x);
    case Rounding::CEIL: return std::ceil(x);
    case Rounding::TRUNC: return std::trunc(x);
    default: return std::fmod(std::floor(x), 2) != 0 ? std::floor(x) : std::ceil(x);
  }
  // clang-format on
}

uint64_t integer_bits(Dtype dtype, Exact x, Rounding rounding) {
  const Exact limit = uint64_t{1} << (8 * itemsize(dtype) - !is_unsigned(dtype));
  if (std::isnan(x)) return 0;
  return int64_t(std::clamp(to_whole(x, rounding), is_unsigned(dtype) ? 0 : -limit, limit - 1));
}

uint64_t float_bits(Dtype dtype, Exact x, Rounding rounding, bool saturates) {
  const FloatFormat format = format_of(dtype);
  const uint64_t infinity = format.infinity();
  const uint64_t sign = uint64_t{std::signbit(x)} << (8 * itemsize(dtype) - 1);
  if (std::isnan(x)) return saturates ? 0 : infinity | infinity >> 1;
  if (std::isinf(x)) return sign | (infinity - saturates);
  const int exponent = std::max(x == 0 ? INT16_MIN : std::ilogb(x), 1 - format.bias);
  const uint64_t digits =
      std::abs(to_whole(std::ldexp(x, format.fraction_bits - exponent), rounding));
  // The leading digit of a normal number carries into the exponent.
  const uint64_t bits = (uint64_t(exponent + format.bias - 1) << format.fraction_bits) + digits;
  const bool rounds_outward = rounding == Rounding::RINT || rounding == Rounding::ROUND ||
                              rounding == (sign ? Rounding::FLOOR : Rounding::CEIL);
  return sign | std::min(bits, infinity - (saturates || !rounds_outward));
}

}  // namespace

Exact value_of(Dtype dtype, const std::byte* element, bool is_wide) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, itemsize(dtype));
  const int unused = 64 - 8 * itemsize(dtype);
  const int64_t extended = int64_t(bits << unused) >> unused;
  const FloatFormat format = format_of(dtype);
  if (format.bias == 0) return is_unsigned(dtype) ? Exact(bits) : Exact(extended);
  const uint64_t one = uint64_t{1} << format.fraction_bits, fraction = bits % one;
  const int field = (bits & format.infinity()) >> format.fraction_bits;
  const int exponent = std::max(field, 1) - format.bias - format.fraction_bits;
  double size = std::ldexp(double(fraction + (field ? one : 0)), exponent);
  if (field == 2 * format.bias + 1) size = fraction ? NAN : INFINITY;
  if (is_wide && dtype == Dtype::float16) {
    const int rest = bits & 0x7fff;
    const int payload =
        rest == wide::kLargestBits ? wide::kPayloadOfLargest : rest - wide::kInfinityBits;
    if (payload > 0 && payload <= wide::kMaxPayload) {
      size = std::bit_cast<float>(wide::kBase + (payload << wide::kShift));
    }
  }
  return extended < 0 ? -size : size;
}

void convert_elements(Dtype to, Dtype from, Rounding rounding, Rows dst, Rows src, Region region) {
  for (int64_t row = 0; row < region.rows; ++row) {
    for (int64_t col = 0; col < region.cols; ++col) {
      Exact x = value_of(from, src.row(row) + col * itemsize(from), region.overflow.is_wide);
      *region.overflow.flag |=
          to == Dtype::float16 && std::isfinite(x) && std::abs(x) >= kHalfOverflow;
      if (to == from) x = to_whole(x, rounding);
      const uint64_t bits = format_of(to).bias
                                ? float_bits(to, x, rounding, region.overflow.saturates)
                                : integer_bits(to, x, rounding);
      std::memcpy(dst.row(row) + col * itemsize(to), &bits, itemsize(to));
    }
  }
}

}  // namespace ascend
