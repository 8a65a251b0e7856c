// DataCopy and DataCopyPad. Fields are as narrow as the vendor's, so they overflow as those do.
#pragma once

#include "tvm_ascend/ascendc/tensors.h"

namespace AscendC {

struct DataCopyParams {
  DataCopyParams() {}
  DataCopyParams(uint16_t count, uint16_t length, uint16_t source_gap, uint16_t target_gap)
      : blockCount(count), blockLen(length), srcGap(source_gap), dstGap(target_gap) {}

  uint16_t blockCount = 1, blockLen = 0;
  union {
    uint16_t srcGap = 0, srcStride;
  };
  union {
    uint16_t dstGap = 0, dstStride;
  };
};

struct DataCopyExtParams {
  DataCopyExtParams() = default;
  DataCopyExtParams(uint16_t count, uint32_t bytes, uint32_t source_gap, uint32_t target_gap,
                    uint32_t)
      : blockCount(count), blockLen(bytes), srcStride(source_gap), dstStride(target_gap) {}

  uint16_t blockCount = 1;
  uint32_t blockLen = 0, srcStride = 0, dstStride = 0, rsv = 0;
};

template <class T>
struct DataCopyPadExtParams {
  DataCopyPadExtParams() = default;
  DataCopyPadExtParams(bool pads, uint8_t left, uint8_t right, T value)
      : isPad(pads), leftPadding(left), rightPadding(right), paddingValue(value) {}

  bool isPad = false;
  uint8_t leftPadding = 0, rightPadding = 0;
  T paddingValue = 0;
};

using DataCopyPadParams = DataCopyPadExtParams<uint64_t>;  // its value is an element's bits

struct SliceInfo {
  SliceInfo() = default;
  SliceInfo(uint32_t start, uint32_t end, uint32_t gap, uint32_t blocks, uint32_t size = 0)
      : startIndex(start), endIndex(end), stride(gap), burstLen(blocks), shapeValue(size) {}

  uint32_t startIndex = 0, endIndex = 31, stride = 0, burstLen = 32, shapeValue = 0;
};

template <class T, class U>
void DataCopy(const kernel_::Tensor<T>& dst, const kernel_::Tensor<U>& src,
              const DataCopyParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::CopyBlocks(dst.place_, src.place_, params.blockCount, params.blockLen, params.srcGap,
                      params.dstGap);
}

template <class T>
void DataCopy(const kernel_::Tensor<T>& dst, const kernel_::Tensor<T>& src, uint32_t count,
              TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::CopyElements(dst.place_, src.place_, count);
}

// The first of the axes is the innermost.
template <class T>
void DataCopy(const kernel_::Tensor<T>& dst, const kernel_::Tensor<T>& src, const SliceInfo to[],
              const SliceInfo from[], uint32_t rank = 1, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  const auto count = [](const SliceInfo& slice, int64_t length) {
    return (int64_t{slice.endIndex} - slice.startIndex + 1 + slice.stride) /
           (length + slice.stride);
  };
  const auto start = [&](const SliceInfo* slices, int64_t line) {
    int64_t offset = slices[0].startIndex, pitch = 1;
    for (uint32_t axis = 1; axis < rank; ++axis) {
      const SliceInfo& slice = slices[axis];
      if ((pitch *= slices[axis - 1].shapeValue) == 0)
        kernel_::Fault("a slice needs its shapeValue");
      offset += (slice.startIndex + line % count(slice, 1) * (1 + slice.stride)) * pitch;
      line /= count(slice, 1);
    }
    return offset;
  };
  int64_t lines = 1;
  for (uint32_t axis = 1; axis < rank; ++axis) lines *= count(from[axis], 1);
  const int64_t size = sizeof(T), bytes = int64_t{from[0].burstLen} * ONE_BLK_SIZE;
  for (int64_t line = 0; line < lines; ++line) {
    kernel_::CopyBursts(dst.place_.Plus(start(to, line)), src.place_.Plus(start(from, line)),
                        {count(from[0], bytes / size), bytes, bytes + from[0].stride * size,
                         bytes + to[0].stride * size});
  }
}

#define TVM_ASCEND_DATA_COPY_PAD(Params, PadParams)                                             \
  template <class T>                                                                            \
  void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& params, \
                   const PadParams& pad, TVM_ASCEND_SITE) {                                     \
    TVM_ASCEND_CALL;                                                                            \
    kernel_::CopyRagged(                                                                        \
        dst.place_, src.place_, params.blockCount, params.blockLen, params.srcStride,           \
        params.dstStride,                                                                       \
        {pad.leftPadding, pad.rightPadding, pad.isPad, kernel_::ScalarOf(pad.paddingValue)});   \
  }                                                                                             \
  template <class T>                                                                            \
  void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Params& params, \
                   TVM_ASCEND_SITE) {                                                           \
    TVM_ASCEND_CALL;                                                                            \
    kernel_::CopyRagged(dst.place_, src.place_, params.blockCount, params.blockLen,             \
                        params.srcStride, params.dstStride, {});                                \
  }
TVM_ASCEND_DATA_COPY_PAD(DataCopyParams, DataCopyPadParams)
TVM_ASCEND_DATA_COPY_PAD(DataCopyExtParams, DataCopyPadExtParams<T>)
#undef TVM_ASCEND_DATA_COPY_PAD

template <class T, TPosition = TPosition::MAX>
void SetPadValue(const T& value, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::SetPadValue(kernel_::ScalarOf(value));
}

template <class T>
void SetAtomicType() {
  kernel_::SetAtomicType(kernel_::TypeOf<T>());
}
template <class T>
void SetAtomicAdd() {
  SetAtomicType<T>(), kernel_::SetAtomic(kernel_::Combination::sum);
}
template <class T>
void SetAtomicMax() {
  SetAtomicType<T>(), kernel_::SetAtomic(kernel_::Combination::max);
}
template <class T>
void SetAtomicMin() {
  SetAtomicType<T>(), kernel_::SetAtomic(kernel_::Combination::min);
}
inline void DisableDmaAtomic() { kernel_::SetAtomic(kernel_::Combination::none); }
inline void SetAtomicNone() { DisableDmaAtomic(); }

}  // namespace AscendC
