// Sums and extremes of pairs, blocks, repeats and whole tensors, under their new and old names.
#pragma once

#include "tvm_ascend/ascendc/masks.h"

namespace AscendC {

enum class ReduceType { SUM, MAX, MIN };
enum class ReduceOrder : uint8_t {
  ORDER_VALUE_INDEX,
  ORDER_INDEX_VALUE,
  ORDER_ONLY_VALUE,
  ORDER_ONLY_INDEX
};

template <ReduceType type, class T, class U, bool isSetMask = true>
void ReduceRepeat(const LocalTensor<T>& dst, const LocalTensor<U>& src, kernel_::Mask mask,
                  int32_t repeats, int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride,
                  ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  constexpr const char* kOrders[] = {"VALUE_INDEX", "INDEX_VALUE", "VALUE", "INDEX"};
  kernel_::Reduce(mask.Times(repeats, isSetMask), kernel_::Combination(type), 0,
                  type == ReduceType::SUM ? "VALUE" : kOrders[static_cast<int>(order)], dst.place_,
                  dstRepStride, {src.place_, srcBlkStride, srcRepStride});
}

template <ReduceType type, class T, class U, bool isSetMask = true>
void ReduceDataBlock(const LocalTensor<T>& dst, const LocalTensor<U>& src, kernel_::Mask mask,
                     int32_t repeats, int32_t dstRepStride, int32_t srcBlkStride,
                     int32_t srcRepStride, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Reduce(mask.Times(repeats, isSetMask), kernel_::Combination(type),
                  ONE_BLK_SIZE / sizeof(U), "VALUE", dst.place_, dstRepStride,
                  {src.place_, srcBlkStride, srcRepStride});
}

template <ReduceType type, class T, class U, bool isSetMask = true>
void ReducePairElem(const LocalTensor<T>& dst, const LocalTensor<U>& src, kernel_::Mask mask,
                    int32_t repeats, int32_t dstRepStride, int32_t srcBlkStride,
                    int32_t srcRepStride, TVM_ASCEND_SITE) {
  static_assert(type == ReduceType::SUM, "The chip only sums pairs.");
  TVM_ASCEND_CALL;
  kernel_::Reduce(mask.Times(repeats, isSetMask), kernel_::Combination::sum, 2, "VALUE", dst.place_,
                  dstRepStride, {src.place_, srcBlkStride, srcRepStride});
}

#define TVM_ASCEND_WHOLE_REDUCE(Name, type)                                                    \
  template <class T, bool isSetMask = true>                                                    \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, kernel_::Mask mask,          \
            int32_t repeats, int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride, \
            ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, TVM_ASCEND_SITE) {             \
    TVM_ASCEND_CALL;                                                                           \
    ReduceRepeat<ReduceType::type, T, T, isSetMask>(dst, src, mask, repeats, dstRepStride,     \
                                                    srcBlkStride, srcRepStride, order);        \
  }
TVM_ASCEND_WHOLE_REDUCE(WholeReduceSum, SUM)
TVM_ASCEND_WHOLE_REDUCE(WholeReduceMax, MAX)
TVM_ASCEND_WHOLE_REDUCE(WholeReduceMin, MIN)
#undef TVM_ASCEND_WHOLE_REDUCE

// These have the repeats before the mask.
#define TVM_ASCEND_PART_REDUCE(Name, NewName, type)                                               \
  template <class T, bool isSetMask = true>                                                       \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeats,                \
            kernel_::Mask mask, int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride, \
            TVM_ASCEND_SITE) {                                                                    \
    TVM_ASCEND_CALL;                                                                              \
    NewName<ReduceType::type, T, T, isSetMask>(dst, src, mask, repeats, dstRepStride,             \
                                               srcBlkStride, srcRepStride);                       \
  }
TVM_ASCEND_PART_REDUCE(BlockReduceSum, ReduceDataBlock, SUM)
TVM_ASCEND_PART_REDUCE(BlockReduceMax, ReduceDataBlock, MAX)
TVM_ASCEND_PART_REDUCE(BlockReduceMin, ReduceDataBlock, MIN)
TVM_ASCEND_PART_REDUCE(PairReduceSum, ReducePairElem, SUM)
#undef TVM_ASCEND_PART_REDUCE

template <class T, bool isSetMask = true>
void RepeatReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeats,
                     int32_t mask, int32_t /*dstBlkStride*/, int32_t srcBlkStride,
                     int32_t dstRepStride, int32_t srcRepStride, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  WholeReduceSum<T, isSetMask>(dst, src, mask, repeats, dstRepStride, srcBlkStride, srcRepStride);
}

// This form sums in a register, and needs no scratch.
template <class T, bool isSetMask = true>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>&,
               int32_t count, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  if (count != 0) kernel_::Accumulate(kernel_::First(count, isSetMask), dst.place_, src.place_);
}

#define TVM_ASCEND_LAST_SUM(Name)                                                              \
  template <class T>                                                                           \
  T Name(TVM_ASCEND_SITE) {                                                                    \
    TVM_ASCEND_CALL;                                                                           \
    if constexpr (TVM_ASCEND_FOLLOWS_VALUES) return T(kernel_::LastSum(kernel_::TypeOf<T>())); \
    kernel_::NeedValues();                                                                     \
  }
TVM_ASCEND_LAST_SUM(GetReduceRepeatSumSpr)
TVM_ASCEND_LAST_SUM(GetAccVal)
#undef TVM_ASCEND_LAST_SUM

template <class T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch,
               kernel_::Mask mask, int32_t repeats, int32_t srcRepStride, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::ReduceAll(mask.Times(repeats), kernel_::Combination::sum, false, dst.place_,
                     {src.place_, 1, srcRepStride}, scratch.place_);
}

#define TVM_ASCEND_EXTREME(Name, combination)                                                    \
  template <class T>                                                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch, \
            int32_t count, bool calIndex = false, TVM_ASCEND_SITE) {                             \
    TVM_ASCEND_CALL;                                                                             \
    kernel_::ReduceAll(kernel_::First(count), kernel_::Combination::combination, calIndex,       \
                       dst.place_, {src.place_}, scratch.place_);                                \
  }                                                                                              \
  template <class T>                                                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch, \
            kernel_::Mask mask, int32_t repeats, int32_t srcRepStride, bool calIndex = false,    \
            TVM_ASCEND_SITE) {                                                                   \
    TVM_ASCEND_CALL;                                                                             \
    kernel_::ReduceAll(mask.Times(repeats), kernel_::Combination::combination, calIndex,         \
                       dst.place_, {src.place_, 1, srcRepStride}, scratch.place_);               \
  }
TVM_ASCEND_EXTREME(ReduceMax, max)
TVM_ASCEND_EXTREME(ReduceMin, min)
#undef TVM_ASCEND_EXTREME

}  // namespace AscendC
