// The vector calls that fill, rearrange and sort.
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

struct BrcbRepeatParams : kernel_::ReservedFields {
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

constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16;

struct TransDataTo5HDParams {
  bool dstHighHalf = false, srcHighHalf = false;
  uint8_t repeatTimes = 1;
  uint16_t dstRepStride = 0, srcRepStride = 0;

  constexpr TransDataTo5HDParams() = default;
  constexpr TransDataTo5HDParams(bool dst_high, bool src_high, uint8_t repeats, uint16_t dst_repeat,
                                 uint16_t src_repeat)
      : dstHighHalf(dst_high),
        srcHighHalf(src_high),
        repeatTimes(repeats),
        dstRepStride(dst_repeat),
        srcRepStride(src_repeat) {}
};

enum class TransposeType : uint8_t {
  TRANSPOSE_TYPE_NONE,
  TRANSPOSE_ND2ND_B16 = 10,
  TRANSPOSE_NCHW2NHWC,
  TRANSPOSE_NHWC2NCHW
};

struct TransposeParamsExt {
  uint16_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
  TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;

  constexpr TransposeParamsExt() = default;
  constexpr TransposeParamsExt(uint16_t n, uint16_t c, uint16_t h, uint16_t w, TransposeType type)
      : nSize(n), cSize(c), hSize(h), wSize(w), transposeType(type) {}
};

template <class T>
void Duplicate(const LocalTensor<T>& dst, kernel_::ScalarFor<T> scalar, int32_t count,
               TVM_ASCEND_SITE) {
  static_assert(sizeof(T) == 2 || sizeof(T) == 4, "The chip fills with 16 or 32 bits.");
  TVM_ASCEND_CALL;
  const kernel_::Strided operand{dst.place_};
  kernel_::Lanewise("EXPANDS", kernel_::First(count), &operand, 1, scalar);
}

template <class T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, kernel_::ScalarFor<T> scalar, kernel_::Mask mask,
               uint8_t repeats, uint16_t blockStride, uint8_t repeatStride, TVM_ASCEND_SITE) {
  static_assert(sizeof(T) == 2 || sizeof(T) == 4, "The chip fills with 16 or 32 bits.");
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
                    kernel_::Mask mask, uint8_t repeats, uint16_t blockStride, uint8_t repeatStride,
                    TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  constexpr int kBlock = ONE_BLK_SIZE / sizeof(T), kLanes = ONE_REPEAT_BYTE_SIZE / sizeof(T);
  if (repeats == 0) return;
  const kernel_::Extent lanes = mask.Times(1);
  const bool is_bitwise = lanes.kind == kernel_::Extent::lane_bits;
  const int count = is_bitwise ? kLanes : min(lanes.low, uint64_t{kLanes});
  for (int lane = 0; lane < count; ++lane) {
    const int at = lane / kBlock * kBlock * blockStride + lane % kBlock;
    if (is_bitwise ? (lane < 64 ? lanes.low : lanes.high) >> lane % 64 & 1 : lane < kBlock) {
      dst.SetValue(at, first + lane);
    } else if (!is_bitwise && lane % kBlock == 0) {
      Adds(dst[at], dst[at - kBlock * blockStride], kBlock, min(kBlock, count - lane), 1, {});
    }
  }
  for (int repeat = 1, step = kBlock * repeatStride; repeat < repeats; ++repeat) {
    Adds(dst[repeat * step], dst[(repeat - 1) * step], kLanes, mask, 1,
         {blockStride, blockStride, 8, 8});
  }
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, const std::enable_if_t<true, T>& first,
                    uint32_t count, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  constexpr uint32_t kLanes = ONE_REPEAT_BYTE_SIZE / sizeof(T);
  CreateVecIndex(dst, first, min(count, kLanes), 1, 1, 8);
  for (uint32_t at = kLanes; at < count; at += kLanes) {
    Adds(dst[at], dst[at - kLanes], kLanes, min(kLanes, count - at), 1, {});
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
  kernel_::TransposeSquare(dst.place_, src.place_);
}

template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
               const LocalTensor<uint8_t>& scratch, const TransposeParamsExt& params,
               TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  if (params.transposeType == TransposeType::TRANSPOSE_ND2ND_B16) {
    if (params.hSize != 16 || params.wSize != 16) kernel_::Fault("hSize and wSize must be 16");
    Transpose(dst, src);
  } else if (params.transposeType != TransposeType::TRANSPOSE_TYPE_NONE) {
    kernel_::MoveChannels(dst.place_, src.place_, scratch.place_, params.nSize, params.cSize,
                          int64_t{params.hSize} * params.wSize,
                          params.transposeType == TransposeType::TRANSPOSE_NCHW2NHWC);
  }
}

template <class T>
void TransDataTo5HD(const uint64_t* dst, const uint64_t* src, const TransDataTo5HDParams& params,
                    TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::TransposeBlocks(kernel_::TypeOf<T>(), {dst, params.dstRepStride, params.dstHighHalf},
                           {src, params.srcRepStride, params.srcHighHalf}, params.repeatTimes);
}

template <class T>
void TransDataTo5HD(const LocalTensor<T> (&dst)[NCHW_CONV_ADDR_LIST_SIZE],
                    const LocalTensor<T> (&src)[NCHW_CONV_ADDR_LIST_SIZE],
                    const TransDataTo5HDParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  uint64_t to[NCHW_CONV_ADDR_LIST_SIZE], from[NCHW_CONV_ADDR_LIST_SIZE];
  for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i) {
    to[i] = kernel_::AddressOf(dst[i].place_), from[i] = kernel_::AddressOf(src[i].place_);
  }
  TransDataTo5HD<T>(to, from, params);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t base, kernel_::Mask mask,
            uint8_t repeats, uint16_t dstRepStride, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Gather(mask.Times(repeats), {dst.place_, 1, dstRepStride}, src.place_, base,
                  offsets.place_);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t base, uint32_t count, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  constexpr uint32_t kLanes = ONE_REPEAT_BYTE_SIZE / sizeof(T);
  const uint32_t repeats = count / kLanes, whole = repeats * kLanes;
  if (repeats > MAX_REPEAT_TIMES) kernel_::Fault("the count takes more than 255 whole repeats");
  if (whole > 0) Gather(dst, src, offsets, base, kLanes, repeats, 8);
  if (count > whole) Gather(dst[whole], src, offsets[whole], base, count - whole, 1, 8);
}

template <class T>
void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src,
             const LocalTensor<uint32_t>& offsets, uint8_t repeats,
             const GatherRepeatParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::GatherBlocks({dst.place_, max(params.dstBlkStride, 1), params.dstRepStride}, src.place_,
                        offsets.place_, repeats);
}

template <class T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool counts,
                uint32_t count, const GatherMaskParams& params, uint64_t& kept, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kept =
      kernel_::Pick(dst.place_, {src.place_, params.src0BlockStride, params.src0RepeatStride},
                    pattern, counts ? count : ONE_REPEAT_BYTE_SIZE / sizeof(T), params.repeatTimes);
  SetMaskNorm(), SetVectorMask<T>(0, count);
}

template <class T, class U>
void GatherMask(const LocalTensor<T>&, const LocalTensor<T>&, const LocalTensor<U>&, bool, uint32_t,
                const GatherMaskParams&, uint64_t&, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Fault("a pattern in a tensor is not supported, since its values decide the count");
}

template <class T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& scores,
            const LocalTensor<uint32_t>& indices, int32_t repeats, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Sort(dst.place_, scores.place_, indices.place_, repeats);
}

struct MrgSort4Info {
  uint16_t elementLengths[4] = {};
  bool ifExhaustedSuspension = false;
  uint16_t validBit = 0;
  uint8_t repeatTimes = 1;

  MrgSort4Info() = default;
  MrgSort4Info(const uint16_t* lengths, bool stops, uint16_t valid, uint16_t repeats)
      : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
        ifExhaustedSuspension(stops),
        validBit(valid),
        repeatTimes(repeats) {}
};

template <class T>
struct MrgSortSrcList {
  LocalTensor<T> src1, src2, src3, src4;

  MrgSortSrcList() = default;
  MrgSortSrcList(LocalTensor<T> a, LocalTensor<T> b, LocalTensor<T> c, LocalTensor<T> d)
      : src1(a), src2(b), src3(c), src4(d) {}
};

template <class T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const MrgSort4Info& params,
             TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  if (params.ifExhaustedSuspension)
    kernel_::Fault("ifExhaustedSuspension is not supported, since values decide the count");
  const kernel_::Place lists[] = {src.src1.place_, src.src2.place_, src.src3.place_,
                                  src.src4.place_};
  kernel_::Merge(dst.place_, lists, params.elementLengths, params.validBit, params.repeatTimes);
}

}  // namespace AscendC
