// The vector calls that work lane by lane.
#pragma once

#include "tvm_ascend/ascendc/masks.h"

#define TVM_ASCEND_UNARY(Name, opcode)                                                    \
  template <class T>                                                                      \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count,          \
            TVM_ASCEND_SITE) {                                                            \
    TVM_ASCEND_CALL;                                                                      \
    const kernel_::Strided operands[] = {{dst.place_}, {src.place_}};                     \
    kernel_::Lanewise(opcode, kernel_::First(count), operands, 2);                        \
  }                                                                                       \
  template <class T, bool isSetMask = true>                                               \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, kernel_::Mask mask,     \
            uint8_t repeats, const UnaryRepeatParams& params, TVM_ASCEND_SITE) {          \
    TVM_ASCEND_CALL;                                                                      \
    const kernel_::Strided operands[] = {params.Dst(dst.place_), params.Src(src.place_)}; \
    kernel_::Lanewise(opcode, mask.Times(repeats, isSetMask), operands, 2);               \
  }

// `U` is the type of the sources, and the rest are the template's types.
#define TVM_ASCEND_BINARY_OF(Name, opcode, relu, U, ...)                                        \
  template <__VA_ARGS__>                                                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1,  \
            int32_t count, TVM_ASCEND_SITE) {                                                   \
    TVM_ASCEND_CALL;                                                                            \
    const kernel_::Strided operands[] = {{dst.place_}, {src0.place_}, {src1.place_}};           \
    kernel_::Lanewise(opcode, kernel_::First(count), operands, 3, {}, {"relu", relu});          \
  }                                                                                             \
  template <__VA_ARGS__, bool isSetMask = true>                                                 \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1,  \
            kernel_::Mask mask, uint8_t repeats, const BinaryRepeatParams& params,              \
            TVM_ASCEND_SITE) {                                                                  \
    TVM_ASCEND_CALL;                                                                            \
    const kernel_::Strided operands[] = {params.Dst(dst.place_), params.Src0(src0.place_),      \
                                         params.Src1(src1.place_)};                             \
    kernel_::Lanewise(opcode, mask.Times(repeats, isSetMask), operands, 3, {}, {"relu", relu}); \
  }
#define TVM_ASCEND_BINARY(Name, opcode) TVM_ASCEND_BINARY_OF(Name, opcode, false, T, class T)

#define TVM_ASCEND_WITH_SCALAR_OF(Name, opcode, U, ...)                                         \
  template <__VA_ARGS__, bool isSetMask = true>                                                 \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, kernel_::ScalarFor<U> scalar, \
            int32_t count, TVM_ASCEND_SITE) {                                                   \
    TVM_ASCEND_CALL;                                                                            \
    const kernel_::Strided operands[] = {{dst.place_}, {src.place_}};                           \
    kernel_::Lanewise(opcode, kernel_::First(count, isSetMask), operands, 2, scalar);           \
  }                                                                                             \
  template <__VA_ARGS__, bool isSetMask = true>                                                 \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, kernel_::ScalarFor<U> scalar, \
            kernel_::Mask mask, uint8_t repeats, const UnaryRepeatParams& params,               \
            TVM_ASCEND_SITE) {                                                                  \
    TVM_ASCEND_CALL;                                                                            \
    const kernel_::Strided operands[] = {params.Dst(dst.place_), params.Src(src.place_)};       \
    kernel_::Lanewise(opcode, mask.Times(repeats, isSetMask), operands, 2, scalar);             \
  }
// A call may name the scalar's type after the tensors'.
#define TVM_ASCEND_WITH_SCALAR(Name, opcode)          \
  TVM_ASCEND_WITH_SCALAR_OF(Name, opcode, T, class T) \
  TVM_ASCEND_WITH_SCALAR_OF(Name, opcode, T, class T, class OfScalar)

#define TVM_ASCEND_SHIFT(Name, opcode, ...)                                                    \
  template <__VA_ARGS__, bool isSetMask = true>                                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t bits, int32_t count, \
            TVM_ASCEND_SITE) {                                                                 \
    TVM_ASCEND_CALL;                                                                           \
    kernel_::Shift(opcode, kernel_::First(count, isSetMask), {dst.place_}, {src.place_}, bits, \
                   false);                                                                     \
  }                                                                                            \
  template <__VA_ARGS__, bool isSetMask = true>                                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t bits,                \
            kernel_::Mask mask, uint8_t repeats, const UnaryRepeatParams& params,              \
            bool rounds = false, TVM_ASCEND_SITE) {                                            \
    TVM_ASCEND_CALL;                                                                           \
    kernel_::Shift(opcode, mask.Times(repeats, isSetMask), params.Dst(dst.place_),             \
                   params.Src(src.place_), bits, rounds);                                      \
  }

namespace AscendC {

TVM_ASCEND_UNARY(Abs, "ABS")
TVM_ASCEND_UNARY(Exp, "EXP")
TVM_ASCEND_UNARY(Ln, "LOG")
TVM_ASCEND_UNARY(Not, "NOT")
TVM_ASCEND_UNARY(Reciprocal, "RECIPROCAL")
TVM_ASCEND_UNARY(Relu, "RELU")
TVM_ASCEND_UNARY(Rsqrt, "RSQRT")
TVM_ASCEND_UNARY(Sqrt, "SQRT")

TVM_ASCEND_BINARY(Add, "ADD")
TVM_ASCEND_BINARY(Sub, "SUB")
TVM_ASCEND_BINARY(Mul, "MUL")
TVM_ASCEND_BINARY(Div, "DIV")
TVM_ASCEND_BINARY(Max, "MAX")
TVM_ASCEND_BINARY(Min, "MIN")
TVM_ASCEND_BINARY(And, "AND")
TVM_ASCEND_BINARY(Or, "OR")
TVM_ASCEND_BINARY(AddRelu, "ADD_RELU")
TVM_ASCEND_BINARY(SubRelu, "SUB_RELU")
TVM_ASCEND_BINARY_OF(MulAddDst, "MLA", false, U, class T, class U)
TVM_ASCEND_BINARY(FusedMulAdd, "MADD")
TVM_ASCEND_BINARY_OF(FusedMulAddRelu, "MADD", true, T, class T)
TVM_ASCEND_BINARY_OF(MulAddRelu, "MADD", true, T, class T)

TVM_ASCEND_WITH_SCALAR(Adds, "ADDS")
TVM_ASCEND_WITH_SCALAR(Muls, "MULS")
TVM_ASCEND_WITH_SCALAR(Maxs, "MAXS")
TVM_ASCEND_WITH_SCALAR(Mins, "MINS")
TVM_ASCEND_WITH_SCALAR(LeakyRelu, "LRELU")
TVM_ASCEND_WITH_SCALAR_OF(Axpy, "AXPY", U, class T, class U)

TVM_ASCEND_SHIFT(ShiftLeft, "SHIFT_LEFT", class T)
TVM_ASCEND_SHIFT(ShiftLeft, "SHIFT_LEFT", class T, class OfScalar)
TVM_ASCEND_SHIFT(ShiftRight, "SHIFT_RIGHT", class T)
TVM_ASCEND_SHIFT(ShiftRight, "SHIFT_RIGHT", class T, class OfScalar)

#undef TVM_ASCEND_UNARY
#undef TVM_ASCEND_BINARY_OF
#undef TVM_ASCEND_BINARY
#undef TVM_ASCEND_WITH_SCALAR_OF
#undef TVM_ASCEND_WITH_SCALAR
#undef TVM_ASCEND_SHIFT

enum class RoundMode : uint8_t {
  CAST_NONE,
  CAST_RINT,
  CAST_FLOOR,
  CAST_CEIL,
  CAST_ROUND,
  CAST_TRUNC,
  CAST_ODD
};

}  // namespace AscendC

namespace tvm_ascend::kernel {

constexpr const char* NameOf(AscendC::RoundMode mode) {
  constexpr const char* kNames[] = {nullptr, "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"};
  return kNames[static_cast<int>(mode)];
}

}  // namespace tvm_ascend::kernel

namespace AscendC {

// For Cast from int32 to half.
inline void SetDeqScale(kernel_::ScalarFor<half> scale) { kernel_::SetCastScale(scale); }

template <class T, class U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, uint32_t count,
          TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Convert(kernel_::First(count), {dst.place_}, {src.place_}, kernel_::NameOf(mode));
}

template <class T, class U, bool isSetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, kernel_::Mask mask,
          uint8_t repeats, const UnaryRepeatParams& params, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Convert(mask.Times(repeats, isSetMask), params.Dst(dst.place_), params.Src(src.place_),
                   kernel_::NameOf(mode));
}

}  // namespace AscendC
