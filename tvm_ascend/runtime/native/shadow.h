// Follows float16 overflows through a sequence of launches, to tell those that change a result.
//
// The flag also rises for a lane of padding, a sum of masks, or a value that a Tanh wipes out. So a
// launch that raises it is repeated with the wide float16 of overflow.h, and so is each launch that
// reads what came out differently. A run that raises no flag pays nothing.
#pragma once

#include <compare>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "kernel.h"
#include "soc.h"

namespace ascend {

class Shadow {
 public:
  Shadow(const Soc& soc, void (*poll)()) : soc_(soc), poll_(poll) {}

  // After each launch in turn, with its tensors and its flag. No output may overlap an input,
  // unless it is that input.
  void follow(const Kernel& kernel, std::span<std::byte* const> tensors, bool overflowed,
              std::span<const std::int64_t> sizes);
  void skip() { ++launches_; }

  bool has_diverged() const { return !pieces_.empty(); }

  // What these bytes hold does not count.
  void forget(std::span<const std::byte> memory);

  // The number of the first launch whose overflow has made this tensor wrong, if one has.
  std::optional<std::size_t> culprit(std::span<const std::byte> tensor,
                                     std::optional<Dtype> dtype) const;

 private:
  // The least is to blame: an overflow that seemed harmless counts only if there is no other.
  struct Cause {
    bool seemed_harmless;
    std::size_t launch;

    auto operator<=>(const Cause&) const = default;
  };

  // An output that the wide launch left with other bytes.
  struct Piece {
    const std::byte* home;
    std::vector<std::byte> wide;
    Cause cause;

    bool overlaps(std::span<const std::byte> memory) const;
  };

  const Soc& soc_;
  void (*const poll_)();
  std::size_t launches_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace ascend
