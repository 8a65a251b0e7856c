// What becomes of a result that float16 cannot hold.
//
// A launch notes that one occurred, as the chip's status flag does. To learn whether it matters,
// the launch is repeated with a *wide* float16, which keeps such a value, coarsely, in the payload
// of a signalling NaN. No arithmetic makes those, and every copy preserves them.
#pragma once

#include <cstdint>

namespace ascend {

inline constexpr float kLargestHalf = 65504, kHalfOverflow = 65520;  // which rounds to infinity

// A value at or below this only serves to drop out of a softmax.
inline constexpr float kMask = -1e8f;

struct Overflow {
  bool saturates = false;  // results that overflow stay finite, and NaN becomes 0
  bool is_wide = false;
  bool* flag = nullptr;  // set when a finite value is stored as a float16 that cannot hold it
};

namespace wide {

inline constexpr std::int32_t kLargestBits = 0x7bff, kInfinityBits = 0x7c00;

// Payload p stands for the float32 with the bits kBase + (p << kShift): 16 steps to each power of
// two, from 2^16 on.
inline constexpr std::int32_t kBase = 0x47800000, kShift = 19, kMaxPayload = 0x1ff;

// A mask is clamped to the largest float16 when it is compiled, so that reads as 2^27, a mask
// again.
inline constexpr std::int32_t kPayloadOfLargest = 16 * (27 - 16);

}  // namespace wide
}  // namespace ascend
