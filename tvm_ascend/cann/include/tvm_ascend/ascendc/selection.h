// Compare and Select. A comparison gives a bit for each element, the first in a byte's low bit.
#pragma once

#include "tvm_ascend/ascendc/masks.h"

namespace AscendC {

enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };

}  // namespace AscendC

namespace tvm_ascend::kernel {

constexpr const char* NameOf(AscendC::CMPMODE mode) {
  constexpr const char* kNames[] = {"LT", "GT", "EQ", "LE", "GE", "NE"};
  return kNames[static_cast<int>(mode)];
}

// Whether every repeat takes the same bits.
inline bool ReusesBits(AscendC::SELMODE mode, bool has_scalar) {
  if (has_scalar != (mode == AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE)) {
    Fault("VSEL_TENSOR_SCALAR_MODE goes with a scalar, and the other modes with a tensor");
  }
  return mode == AscendC::SELMODE::VSEL_CMPMASK_SPR;
}

}  // namespace tvm_ascend::kernel

namespace AscendC {

template <class T, class U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
             CMPMODE mode, uint32_t count, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Compare(kernel_::First(count), dst.place_, {src0.place_}, {src1.place_}, {},
                   kernel_::NameOf(mode));
}

template <class T, class U, bool isSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
             CMPMODE mode, kernel_::Mask mask, uint8_t repeats, const BinaryRepeatParams& params,
             TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Compare(mask.Times(repeats), dst.place_, params.Src0(src0.place_),
                   params.Src1(src1.place_), {}, kernel_::NameOf(mode));
}

template <class T, bool isSetMask = true>
void Compare(const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode,
             kernel_::Mask mask, const BinaryRepeatParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Compare(mask.Times(1, isSetMask), {}, params.Src0(src0.place_), params.Src1(src1.place_),
                   {}, kernel_::NameOf(mode));
}

#define TVM_ASCEND_COMPARE_SCALAR(Name)                                                         \
  template <class T, class U>                                                                   \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, kernel_::ScalarFor<T> scalar, \
            CMPMODE mode, uint32_t count, TVM_ASCEND_SITE) {                                    \
    TVM_ASCEND_CALL;                                                                            \
    kernel_::Compare(kernel_::First(count), dst.place_, {src.place_}, {}, scalar,               \
                     kernel_::NameOf(mode));                                                    \
  }                                                                                             \
  template <class T, class U, bool isSetMask = true>                                            \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, kernel_::ScalarFor<T> scalar, \
            CMPMODE mode, kernel_::Mask mask, uint8_t repeats, const UnaryRepeatParams& params, \
            TVM_ASCEND_SITE) {                                                                  \
    TVM_ASCEND_CALL;                                                                            \
    kernel_::Compare(mask.Times(repeats), dst.place_, params.Src(src.place_), {}, scalar,       \
                     kernel_::NameOf(mode));                                                    \
  }
TVM_ASCEND_COMPARE_SCALAR(Compares)
TVM_ASCEND_COMPARE_SCALAR(CompareScalar)
#undef TVM_ASCEND_COMPARE_SCALAR

template <class T>
void GetCmpMask(const LocalTensor<T>& dst, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::GetComparison(dst.place_);
}

template <class T>
void SetCmpMask(const LocalTensor<T>& src, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::SetComparison(src.place_);
}

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            const LocalTensor<T>& src1, SELMODE mode, uint32_t count, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Choose(kernel_::First(count), {dst.place_}, bits.place_,
                  kernel_::ReusesBits(mode, false), {src0.place_}, {src1.place_}, {});
}

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            kernel_::ScalarFor<T> scalar, SELMODE mode, uint32_t count, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Choose(kernel_::First(count), {dst.place_}, bits.place_, kernel_::ReusesBits(mode, true),
                  {src0.place_}, {}, scalar);
}

// These two set the mask whatever isSetMask says.
template <class T, class U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            const LocalTensor<T>& src1, SELMODE mode, kernel_::Mask mask, uint8_t repeats,
            const BinaryRepeatParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Choose(mask.Times(repeats), params.Dst(dst.place_), bits.place_,
                  kernel_::ReusesBits(mode, false), params.Src0(src0.place_),
                  params.Src1(src1.place_), {});
}

template <class T, class U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            kernel_::ScalarFor<T> scalar, SELMODE mode, kernel_::Mask mask, uint8_t repeats,
            const BinaryRepeatParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Choose(mask.Times(repeats), params.Dst(dst.place_), bits.place_,
                  kernel_::ReusesBits(mode, true), params.Src0(src0.place_), {}, scalar);
}

// The register of comparisons holds the bits.
template <class T, SELMODE mode>
void Select(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
            uint8_t repeats, const BinaryRepeatParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  if (!kernel_::ReusesBits(mode, false)) {
    kernel_::Fault("an address given to SetCmpMask is not supported. Give Select the bits");
  }
  kernel_::ChooseByRegister(repeats, params.Dst(dst.place_), {}, params.Src0(src0.place_),
                            params.Src1(src1.place_));
}

// The register of comparisons holds the scalar.
template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            uint8_t repeats, const BinaryRepeatParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::ChooseByRegister(repeats, params.Dst(dst.place_), bits.place_, params.Src0(src0.place_),
                            {});
}

}  // namespace AscendC
