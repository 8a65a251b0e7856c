#include "shadow.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "errors.h"
#include "launch.h"
#include "overflow.h"
#include "pipes/rounding.h"

namespace ascend {
namespace {

using Bytes = std::span<const std::byte>;

constexpr double kRounding = 0x1p-9, kSmallestNormal = 0x1p-14;  // of float16

// Whether the tensors differ by more than float16's rounding, where float32 would be finite.
bool differ(Bytes real, Bytes wide, std::optional<Dtype> dtype) {
  if (!dtype || name_of(*dtype).find("float") == std::string_view::npos) {
    return !std::ranges::equal(real, wide);
  }
  const std::size_t size = itemsize(*dtype);
  double excess = 0, peak = 0;
  for (std::size_t at = 0; at < real.size(); at += size) {
    if (std::memcmp(&real[at], &wide[at], size) == 0) continue;
    const double found = value_of(*dtype, &real[at]), meant = value_of(*dtype, &wide[at], true);
    const bool is_mask = dtype == Dtype::float16 && meant <= kMask && found <= -kLargestHalf / 2;
    if (is_mask || !std::isfinite(meant)) continue;
    if (!std::isfinite(found)) return true;
    excess = std::max(excess, std::abs(found - meant) - kRounding * std::abs(meant));
  }
  if (excess == 0 || excess > kSmallestNormal) return excess > 0;
  // As 1 / (1 + e^-x) does for a very negative x, it errs by little. That may be all that there is.
  for (std::size_t at = 0; at < real.size(); at += size) {
    peak = std::fmax(peak, std::abs(double(value_of(*dtype, &real[at]))));
  }
  return excess > kRounding * peak;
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

void Shadow::follow(const Kernel& kernel, std::span<std::byte* const> tensors, bool overflowed) {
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
    if (kernel.tensors[i].role == Role::output) outputs.push_back(i);
    if (kernel.tensors[i].role != Role::input) std::erase_if(pieces_, is_within);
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
    launch(kernel, soc_, wide, poll_, /*is_wide=*/true);
  } catch (const Error&) {
    // The real launch did not fault, so an index that it computed has come out differently.
    for (const std::size_t i : outputs) std::ranges::fill(copies[i], std::byte{});
  }
  for (const std::size_t i : outputs) {
    if (std::ranges::equal(copies[i], real(i))) continue;
    std::vector<Cause> causes = inherited;
    if (overflowed)
      causes.push_back({!differ(real(i), copies[i], stored_dtype(kernel, i)), number});
    pieces_.push_back({tensors[i], std::move(copies[i]), std::ranges::min(causes)});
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
