// The vector calls that fill and rearrange.
#pragma once

#include "tvm_ascend/ascendc/arithmetic.h"

namespace AscendC {

struct CopyRepeatParams {
  CopyRepeatParams() = default;
  CopyRepeatParams(uint16_t dst_block, uint16_t src_block, uint16_t dst_repeat, uint16_t src_repeat)
      : dstStride(dst_block),
        srcStride(src_block),
        dstRepeatSize(dst_repeat),
        srcRepeatSize(src_repeat) {}

  uint16_t dstStride = 0, srcStride = 0, dstRepeatSize = 8, srcRepeatSize = 8;
};

struct BrcbRepeatParams {
  BrcbRepeatParams() = default;
  BrcbRepeatParams(uint16_t block, uint16_t repeat) : dstBlkStride(block), dstRepStride(repeat) {}

  uint16_t dstBlkStride = 1, dstRepStride = 8;
};

using GatherRepeatParams = BrcbRepeatParams;

struct GatherMaskParams {
  GatherMaskParams() = default;
  GatherMaskParams(uint8_t block, uint16_t repeats, uint16_t repeat, uint8_t pattern_repeat)
      : src0BlockStride(block),
        repeatTimes(repeats),
        src0RepeatStride(repeat),
        src1RepeatStride(pattern_repeat) {}

  uint8_t src0BlockStride = 1;
  uint16_t repeatTimes = 0, src0RepeatStride = 8;
  uint8_t src1RepeatStride = 8;
};

template <class T>
void Duplicate(const LocalTensor<T>& dst, kernel_::ScalarFor<T> scalar, int32_t count,
               TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  const kernel_::Strided operand{dst.place_};
  kernel_::Lanewise("EXPANDS", kernel_::First(count), &operand, 1, scalar);
}

template <class T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, kernel_::ScalarFor<T> scalar, kernel_::Mask mask,
               uint8_t repeats, uint16_t blockStride, uint8_t repeatStride, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  const kernel_::Strided operand{dst.place_, blockStride, repeatStride};
  kernel_::Lanewise("EXPANDS", mask.Times(repeats, isSetMask), &operand, 1, scalar);
}

template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, kernel_::Mask mask, uint8_t repeats,
          const CopyRepeatParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::CopyLanes(mask.Times(repeats, isSetMask),
                     {dst.place_, params.dstStride, params.dstRepeatSize},
                     {src.place_, params.srcStride, params.srcRepeatSize});
}

// The scalar unit writes a block. Each further block, and then each repeat, adds to the last.
template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, const std::enable_if_t<true, T>& first,
                    uint32_t count, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  constexpr uint32_t kBlock = ONE_BLK_SIZE / sizeof(T), kLanes = ONE_REPEAT_BYTE_SIZE / sizeof(T);
  for (uint32_t at = 0; at < min(count, kBlock); ++at) dst.SetValue(at, first + at);
  for (uint32_t at = kBlock, step; at < count; at += step) {
    step = at < kLanes ? kBlock : kLanes;
    Adds(dst[at], dst[at - step], step, min(step, count - at));
  }
}

template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t repeats,
          const BrcbRepeatParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Broadcast({dst.place_, params.dstBlkStride, params.dstRepStride}, src.place_, repeats);
}

template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Transpose(dst.place_, src.place_);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t base, uint32_t count, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Gather(kernel_::First(count), {dst.place_}, src[base / sizeof(T)].place_, offsets.place_,
                  false);
}

template <class T>
void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src,
             const LocalTensor<uint32_t>& offsets, uint8_t repeats,
             const GatherRepeatParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Gather(kernel_::First(repeats * ONE_REPEAT_BYTE_SIZE / sizeof(T)),
                  {dst.place_, params.dstBlkStride, params.dstRepStride}, src.place_,
                  offsets.place_, true);
}

template <class T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool counts,
                uint32_t count, const GatherMaskParams& params, uint64_t& kept, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kept =
      kernel_::Pick(dst.place_, {src.place_, params.src0BlockStride, params.src0RepeatStride},
                    pattern, counts ? count : ONE_REPEAT_BYTE_SIZE / sizeof(T), params.repeatTimes);
}

template <class T, class U>
void GatherMask(const LocalTensor<T>&, const LocalTensor<T>&, const LocalTensor<U>&, bool, uint32_t,
                const GatherMaskParams&, uint64_t&, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Fault("a pattern in a tensor is not supported, since its values decide the count");
}

}  // namespace AscendC
