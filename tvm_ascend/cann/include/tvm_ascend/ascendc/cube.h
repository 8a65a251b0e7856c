// The cube's own calls: to fractals, into L0A and L0B, Mmad, and out through the fixpipe.
#pragma once

#include "tvm_ascend/ascendc/tensors.h"

enum QuantMode_t {
  NoQuant,
  F322F16,
  F322BF16,
  DEQF16,
  VDEQF16,
  QF322B8_PRE,
  VQF322B8_PRE,
  REQ8,
  VREQ8
};

namespace AscendC {

struct Nd2NzParams {
  Nd2NzParams() = default;
  Nd2NzParams(uint16_t matrices, uint16_t rows, uint16_t cols, uint16_t src_matrix,
              uint16_t src_row, uint16_t dst_block, uint16_t dst_row, uint16_t dst_matrix)
      : ndNum(matrices),
        nValue(rows),
        dValue(cols),
        srcNdMatrixStride(src_matrix),
        srcDValue(src_row),
        dstNzC0Stride(dst_block),
        dstNzNStride(dst_row),
        dstNzMatrixStride(dst_matrix) {}

  uint16_t ndNum = 0, nValue = 0, dValue = 0, srcNdMatrixStride = 0, srcDValue = 0;
  uint16_t dstNzC0Stride = 0, dstNzNStride = 0, dstNzMatrixStride = 0;
};

struct LoadData2DParams {
  LoadData2DParams() = default;
  LoadData2DParams(uint16_t first, uint8_t count, uint16_t stride, uint8_t, uint16_t gap,
                   bool transposes, uint8_t descends)
      : startIndex(first),
        dstGap(gap),
        srcStride(stride),
        ifTranspose(transposes),
        repeatTimes(count),
        addrMode(descends) {}

  uint16_t startIndex = 0, dstGap = 0, srcStride = 0;
  bool ifTranspose = false;
  uint8_t repeatTimes = 0, sid = 0, addrMode = 0;
};

using LoadData2dParams = LoadData2DParams;

struct LoadData2dTransposeParams {
  LoadData2dTransposeParams() = default;
  LoadData2dTransposeParams(uint16_t first, uint8_t count, uint16_t stride, uint16_t gap,
                            uint16_t fractal_gap, uint8_t descends = 0)
      : startIndex(first),
        srcStride(stride),
        dstGap(gap),
        dstFracGap(fractal_gap),
        repeatTimes(count),
        addrMode(descends) {}

  uint16_t startIndex = 0, srcStride = 0, dstGap = 0, dstFracGap = 0;
  uint8_t repeatTimes = 0, addrMode = 0;
};

struct MmadParams {
  MmadParams() = default;
  MmadParams(uint16_t m, uint16_t n, uint16_t k, uint8_t unit_flag, bool takes_bias, bool clears)
      : m(m), n(n), k(k), unitFlag(unit_flag), cmatrixSource(takes_bias), cmatrixInitVal(clears) {}
  MmadParams(uint16_t m, uint16_t n, uint16_t k, bool accumulates, int32_t, bool, bool, bool)
      : m(m), n(n), k(k), isBias(accumulates) {}

  uint16_t m = 0, n = 0, k = 0;
  uint8_t unitFlag = 0;
  bool isBias = false, kDirectionAlign = false, cmatrixSource = false, cmatrixInitVal = true;
};

enum class CO2Layout { NZ, ROW_MAJOR };
struct FixpipeConfig {
  CO2Layout format;
};
inline constexpr FixpipeConfig CFG_NZ{CO2Layout::NZ}, CFG_ROW_MAJOR{CO2Layout::ROW_MAJOR};

struct FixpipeParamsV220 {
  FixpipeParamsV220() = default;
  FixpipeParamsV220(uint16_t n, uint16_t m, uint16_t src_stride, uint32_t dst_stride, bool relu,
                    QuantMode_t mode = NoQuant, int64_t scale = 0, uint16_t matrices = 1,
                    uint16_t src_matrix = 0, uint16_t dst_matrix = 0, uint8_t unit_flag = 0,
                    bool splits = false)
      : nSize(n),
        mSize(m),
        srcStride(src_stride),
        ndNum(matrices),
        srcNdStride(src_matrix),
        dstNdStride(dst_matrix),
        dstStride(dst_stride),
        quantPre(mode),
        deqScalar(scale),
        unitFlag(unit_flag),
        reluEn(relu),
        isChannelSplit(splits) {}

  uint16_t nSize = 0, mSize = 0, srcStride = 0, ndNum = 1, srcNdStride = 0, dstNdStride = 0;
  uint32_t dstStride = 0;
  QuantMode_t quantPre = NoQuant;
  uint64_t deqScalar = 0;
  uint8_t unitFlag = 0;
  bool reluEn = false, isChannelSplit = false;
};

struct DataCopyCO12DstParams {
  DataCopyCO12DstParams() = default;
  DataCopyCO12DstParams(uint16_t n, uint16_t m, uint32_t dst_stride, uint16_t src_stride,
                        QuantMode_t mode, uint8_t relu, bool splits, bool to_rows)
      : nSize(n),
        mSize(m),
        srcStride(src_stride),
        dstStride(dst_stride),
        quantPre(mode),
        reluPre(relu),
        channelSplit(splits),
        nz2ndEn(to_rows) {}

  uint16_t nSize = 0, mSize = 0, srcStride = 0;
  uint32_t dstStride = 0;
  QuantMode_t quantPre = NoQuant;
  uint8_t reluPre = 0, unitFlag = 0, sid = 0;
  bool channelSplit = false, nz2ndEn = false;
};

}  // namespace AscendC

namespace tvm_ascend::kernel {

inline void Fixpipe(Place target, Place source, const AscendC::FixpipeParamsV220& params,
                    bool to_rows, Place scales) {
  const QuantMode_t mode = params.quantPre;
  const Type sums = mode == DEQF16 || mode == VDEQF16 || mode >= REQ8 ? Type::int32 : Type::float32;
  const Type result = mode == F322BF16  ? Type::bfloat16
                      : mode <= VDEQF16 ? Type::float16
                                        : Type::int8;
  if (mode == NoQuant ? target.type != source.type : source.type != sums || target.type != result) {
    Fault("quantPre does not lead from the source's type to the target's");
  }
  if (params.isChannelSplit) Fault("the channel split is not supported");
  const auto scaling = mode <= F322BF16 ? Drain::none
                       : mode == VDEQF16 || mode == VQF322B8_PRE || mode == VREQ8
                           ? Drain::by_column
                           : Drain::one_scale;
  for (int64_t matrix = 0; matrix < (to_rows ? params.ndNum : 1); ++matrix) {
    DrainSums(target.Plus(matrix * params.dstNdStride),
              source.Plus(matrix * params.srcNdStride * 256),
              {params.mSize, params.nSize, params.srcStride, params.dstStride, to_rows,
               params.reluEn, params.unitFlag != 0, scaling, params.deqScalar, scales});
  }
}

// What the fixpipe's registers hold for DataCopy.
inline AscendC::FixpipeParamsV220 fixpipe_settings;
inline Place fixpipe_scales;

}  // namespace tvm_ascend::kernel

namespace AscendC {

template <class T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& params,
              TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  for (int64_t matrix = 0; matrix < params.ndNum; ++matrix) {
    kernel_::CopyToFractals(dst.place_.Plus(matrix * params.dstNzMatrixStride),
                            src.place_.Plus(matrix * params.srcNdMatrixStride),
                            {params.nValue, params.dValue, params.srcDValue, params.dstNzC0Stride,
                             params.dstNzNStride});
  }
}

template <class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParams& params,
              TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  if (params.addrMode) kernel_::Fault("addrMode is not supported");
  kernel_::LoadFractals(dst.place_, src.place_,
                        {params.startIndex, params.repeatTimes, params.srcStride, params.dstGap, 0,
                         params.ifTranspose, false});
}

template <class T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  if (params.addrMode) kernel_::Fault("addrMode is not supported");
  kernel_::LoadFractals(dst.place_, src.place_,
                        {params.startIndex, params.repeatTimes, params.srcStride, params.dstGap,
                         params.dstFracGap, true, true});
}

template <class T, class U, class S>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& left, const LocalTensor<S>& right,
          const MmadParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Multiply(dst.place_, left.place_, right.place_, {},
                    {params.m, params.n, params.k, params.cmatrixInitVal && !params.isBias,
                     params.cmatrixSource, params.kDirectionAlign, params.unitFlag != 0});
}

template <class T, class U, class S, class V>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& left, const LocalTensor<S>& right,
          const LocalTensor<V>& bias, const MmadParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Multiply(dst.place_, left.place_, right.place_, bias.place_,
                    {params.m, params.n, params.k, params.cmatrixInitVal, true,
                     params.kDirectionAlign, params.unitFlag != 0});
}

template <class T, class U, const FixpipeConfig& config = CFG_ROW_MAJOR>
void Fixpipe(const kernel_::Tensor<T>& dst, const LocalTensor<U>& src,
             const LocalTensor<uint64_t>& scales, const FixpipeParamsV220& params,
             TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Fixpipe(dst.place_, src.place_, params, config.format == CO2Layout::ROW_MAJOR,
                   scales.place_);
}

template <class T, class U, const FixpipeConfig& config = CFG_ROW_MAJOR>
void Fixpipe(const kernel_::Tensor<T>& dst, const LocalTensor<U>& src,
             const FixpipeParamsV220& params, TVM_ASCEND_SITE) {
  Fixpipe<T, U, config>(dst, src, LocalTensor<uint64_t>(), params, site);
}

inline void SetFixpipePreQuantFlag(uint64_t scale) { kernel_::fixpipe_settings.deqScalar = scale; }

inline void SetFixpipeNz2ndFlag(uint16_t matrices, uint16_t srcNdStride, uint16_t dstNdStride) {
  FixpipeParamsV220& settings = kernel_::fixpipe_settings;
  settings.ndNum = matrices, settings.srcNdStride = srcNdStride, settings.dstNdStride = dstNdStride;
}

template <class T>
void SetFixPipeConfig(const LocalTensor<T>& scales, bool has_unit_flag = false) {
  kernel_::fixpipe_scales = scales.place_;
}

template <class T, class U>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<U>& src,
              const DataCopyCO12DstParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  if (params.reluPre > 1) kernel_::Fault("of the activations, only the plain ReLU is supported");
  const FixpipeParamsV220& set = kernel_::fixpipe_settings;
  kernel_::Fixpipe(
      dst.place_, src.place_,
      {params.nSize, params.mSize, params.srcStride, params.dstStride, params.reluPre == 1,
       params.quantPre, static_cast<int64_t>(set.deqScalar), set.ndNum, set.srcNdStride,
       set.dstNdStride, params.unitFlag, params.channelSplit},
      params.nz2ndEn, kernel_::fixpipe_scales);
}

}  // namespace AscendC
