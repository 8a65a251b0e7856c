// The two forms of a vector call: a count, or a mask with repeats and strides.
#pragma once

#include "tvm_ascend/ascendc/tensors.h"

namespace tvm_ascend::kernel {

// A number of leading lanes, or two words with a bit for each lane.
class Mask {
 public:
  template <class T, std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>, int> = 0>
  Mask(T lanes) : extent_{Extent::leading_lanes, static_cast<uint64_t>(lanes), 0, 0} {}
  Mask(const uint64_t* bits) : extent_{Extent::lane_bits, bits[0], bits[1], 0} {}

  Extent Times(int64_t repeats, bool is_set = true) const {
    return {is_set ? extent_.kind : Extent::mask_as_set, extent_.low, extent_.high, repeats};
  }

 private:
  Extent extent_;
};

constexpr Extent AsSet(int64_t repeats) { return {Extent::mask_as_set, 0, 0, repeats}; }

constexpr Extent First(int32_t count, bool is_set = true) {
  return is_set ? Extent{Extent::counted, static_cast<uint64_t>(int64_t{count}), 0, 0} : AsSet(1);
}

// Kernels may set these, and the chip ignores them.
struct ReservedFields {
  uint32_t blockNumber = 8;
  bool repeatStrideMode = false, strideSizeMode = false;
};

}  // namespace tvm_ascend::kernel

namespace AscendC {

enum class MaskMode { NORMAL, COUNTER };
constexpr uint64_t MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {0, 0};

struct UnaryRepeatParams : kernel_::ReservedFields {
  UnaryRepeatParams() = default;
  UnaryRepeatParams(uint16_t dst_block, uint16_t src_block, uint8_t dst_repeat, uint8_t src_repeat)
      : dstBlkStride(dst_block),
        srcBlkStride(src_block),
        dstRepStride(dst_repeat),
        srcRepStride(src_repeat) {}

  kernel_::Strided Dst(kernel_::Place place) const { return {place, dstBlkStride, dstRepStride}; }
  kernel_::Strided Src(kernel_::Place place) const { return {place, srcBlkStride, srcRepStride}; }

  uint16_t dstBlkStride = 1, srcBlkStride = 1;
  uint8_t dstRepStride = 8, srcRepStride = 8;
};

struct BinaryRepeatParams : kernel_::ReservedFields {
  BinaryRepeatParams() = default;
  BinaryRepeatParams(uint8_t dst_block, uint8_t src0_block, uint8_t src1_block, uint8_t dst_repeat,
                     uint8_t src0_repeat, uint8_t src1_repeat)
      : dstBlkStride(dst_block),
        src0BlkStride(src0_block),
        src1BlkStride(src1_block),
        dstRepStride(dst_repeat),
        src0RepStride(src0_repeat),
        src1RepStride(src1_repeat) {}

  kernel_::Strided Dst(kernel_::Place place) const { return {place, dstBlkStride, dstRepStride}; }
  kernel_::Strided Src0(kernel_::Place place) const {
    return {place, src0BlkStride, src0RepStride};
  }
  kernel_::Strided Src1(kernel_::Place place) const {
    return {place, src1BlkStride, src1RepStride};
  }

  uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
  uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
};

inline void SetMaskCount() { kernel_::SetMaskMode(true); }
inline void SetMaskNorm() { kernel_::SetMaskMode(false); }
inline void ResetMask() { kernel_::SetMask(UINT64_MAX, UINT64_MAX); }

template <class T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low) {
  kernel_::SetMask(high, low);
}

template <class T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int32_t count) {
  mode == MaskMode::COUNTER ? kernel_::SetMask(0, count) : kernel_::SetLeadingLanes(count);
}

inline void InitSocState() {
  SetMaskNorm(), ResetMask(), kernel_::SetAtomic(kernel_::Combination::none);
}

}  // namespace AscendC
