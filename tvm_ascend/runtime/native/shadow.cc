#include "shadow.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "errors.h"
#include "launch.h"
#include "overflow.h"
#include "pipes/rounding.h"

namespace ascend {
namespace {

using Bytes = std::span<const std::byte>;

constexpr float kRounding = 0x1p-9f, kSmallestNormal = 0x1p-14f;  // of float16

// Whether floats differ by more than float16's rounding, where float32 would be finite.
// `value(bits, is_wide)` decodes one.
template <typename Bits>
bool floats_differ(Bytes real_bytes, Bytes wide_bytes, bool may_be_mask, auto value) {
  const std::span real(reinterpret_cast<const Bits*>(real_bytes.data()),
                       real_bytes.size() / sizeof(Bits));
  const auto* wide = reinterpret_cast<const Bits*>(wide_bytes.data());
  float excess = 0, peak = 0;
  for (std::size_t i = 0; i < real.size(); ++i) {
    if (real[i] == wide[i]) continue;
    const float found = value(real[i], false), meant = value(wide[i], true);
    const bool is_mask = may_be_mask && meant <= kMask && found <= -kLargestHalf / 2;
    if (is_mask || !std::isfinite(meant)) continue;
    if (!std::isfinite(found)) return true;
    excess = std::max(excess, std::abs(found - meant) - kRounding * std::abs(meant));
  }
  if (excess == 0 || excess > kSmallestNormal) return excess > 0;
  // So small an error, as 1 / (1 + e^-x) has for a very negative x, counts only in a small tensor.
  for (const Bits bits : real) peak = std::fmax(peak, std::abs(value(bits, false)));
  return excess > kRounding * peak;
}

float half_value(std::uint16_t bits, bool is_wide) {
  static const std::vector<float> values = [] {
    std::vector<float> all;
    for (std::uint32_t i = 0; i < 2 << 16; ++i) {
      const std::uint16_t each = i;
      all.push_back(value_of(Dtype::float16, reinterpret_cast<const std::byte*>(&each), i >> 16));
    }
    return all;
  }();
  return values[is_wide << 16 | bits];
}

bool differ(Bytes real, Bytes wide, std::optional<Dtype> dtype) {
  const auto leading = [](auto bits, bool) {
    return std::bit_cast<float>(std::uint32_t{bits} << (32 - 8 * sizeof(bits)));
  };
  if (dtype == Dtype::float16) return floats_differ<std::uint16_t>(real, wide, true, half_value);
  if (dtype == Dtype::bfloat16) return floats_differ<std::uint16_t>(real, wide, false, leading);
  if (dtype == Dtype::float32) return floats_differ<std::uint32_t>(real, wide, false, leading);
  return !std::ranges::equal(real, wide);
}

std::optional<Dtype> stored_dtype(const Kernel& kernel, int tensor) {
  for (const Program& program : kernel.programs) {
    for (const Op& op : program.ops) {
      for (const OperandCode& operand : op.operands) {
        if (operand.memory == Memory::GM && operand.owner == tensor) return operand.dtype;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

bool Shadow::Piece::overlaps(Bytes memory) const {
  return home < memory.data() + memory.size() && memory.data() < home + wide.size();
}

void Shadow::follow(const Kernel& kernel, std::span<std::byte* const> tensors, bool overflowed,
                    std::span<const std::int64_t> sizes) {
  const std::size_t number = launches_++;
  if (!overflowed && pieces_.empty()) return;
  const auto real = [&](std::size_t i) { return Bytes(tensors[i], kernel.tensors[i].bytes); };
  std::vector<std::vector<std::byte>> copies(tensors.size());
  std::vector<std::byte*> wide(tensors.begin(), tensors.end());
  const auto copy = [&](std::size_t i) {
    if (copies[i].empty()) copies[i].assign(real(i).begin(), real(i).end());
    return wide[i] = copies[i].data();
  };

  std::vector<std::size_t> outputs;
  std::vector<Cause> inherited;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto is_within = [&](const Piece& piece) { return piece.overlaps(real(i)); };
    const Tensor& tensor = kernel.tensors[i];
    if (tensor.role == Role::output) outputs.push_back(i);
    // What lies in an output's gaps lives on, so it is carried along as an input is.
    const bool is_in_place = i > 0 && tensors[i] == tensors[0];
    if (tensor.role != Role::input && !tensor.has_gaps && !is_in_place) {
      std::erase_if(pieces_, is_within);
    }
    for (const Piece& piece : pieces_) {
      if (!is_within(piece)) continue;
      const std::byte* start = std::max<const std::byte*>(piece.home, tensors[i]);
      const std::byte* end =
          std::min(piece.home + piece.wide.size(), real(i).data() + real(i).size());
      std::copy_n(&piece.wide[start - piece.home], end - start, copy(i) + (start - tensors[i]));
      inherited.push_back(piece.cause);
    }
  }
  if (!overflowed && inherited.empty()) return;

  std::ranges::for_each(outputs, copy);
  try {
    launch(kernel, soc_, wide, poll_, /*is_wide=*/true, sizes);
  } catch (const Error&) {
    // The real launch did not fault, so an index that it computed has come out differently.
    for (const std::size_t i : outputs) std::ranges::fill(copies[i], std::byte{});
  }
  for (const std::size_t i : outputs) {
    const auto is_stale = [&](const Piece& piece) { return piece.overlaps(real(i)); };
    if (std::ranges::equal(copies[i], real(i)) && std::ranges::none_of(pieces_, is_stale)) continue;
    std::vector<Cause> causes = inherited;
    if (overflowed)
      causes.push_back({!differ(real(i), copies[i], stored_dtype(kernel, i)), number});
    pieces_.push_back({tensors[i], std::move(copies[i]), std::ranges::min(causes)});
  }
}

void Shadow::forget(Bytes memory) {
  for (Piece& piece : pieces_) {
    if (!piece.overlaps(memory)) continue;
    const std::byte* start = std::max(piece.home, memory.data());
    const std::byte* end = std::min(piece.home + piece.wide.size(), memory.data() + memory.size());
    std::copy(start, end, &piece.wide[start - piece.home]);
  }
}

std::optional<std::size_t> Shadow::culprit(Bytes tensor, std::optional<Dtype> dtype) const {
  std::vector<Cause> causes;
  for (const Piece& piece : pieces_) {
    if (piece.overlaps(tensor) && differ({piece.home, piece.wide.size()}, piece.wide, dtype)) {
      causes.push_back(piece.cause);
    }
  }
  return causes.empty() ? std::nullopt : std::optional(std::ranges::min(causes).launch);
}

}  // namespace ascend
