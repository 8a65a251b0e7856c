// half and bfloat16_t, and the values that a kernel reads from its tensors.
//
// Those are unknown while it is recorded. A kernel that reads one is therefore compiled again with
// TVM_ASCEND_FOLLOWS_VALUES, where `float` is a class too. An unknown value is then a signalling
// NaN that names a register, and arithmetic on it records an instruction of the scalar unit.
#pragma once

#include <math.h>

#include <limits>
#include <type_traits>

#include "tvm_ascend/ascendc/recorder.h"

#ifndef TVM_ASCEND_FOLLOWS_VALUES
#define TVM_ASCEND_FOLLOWS_VALUES 0
#endif

namespace tvm_ascend::kernel {

template <class T>
using IfArithmetic = std::enable_if_t<std::is_arithmetic_v<T>, int>;

template <Type kType>
struct Format {
  using Bits = std::conditional_t<kType == Type::float32, uint32_t, uint16_t>;
  static constexpr int kFraction = kType == Type::float32 ? 23 : kType == Type::float16 ? 10 : 7;
  static constexpr int kBias = kType == Type::float16 ? 15 : 127;
  static constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  static constexpr Bits kQuiet = Bits{1} << (kFraction - 1);
  static constexpr Bits kInfinity = Bits{2 * kBias + 1} << kFraction;

  // To nearest even.
  static constexpr Bits Narrow(double value) {
    const uint64_t wide = __builtin_bit_cast(uint64_t, value), one = uint64_t{1} << 52;
    const Bits sign = wide >> 63 ? kSign : 0;
    const int field = static_cast<int>(wide >> 52 & 0x7ff) - 1023 + kBias;
    if (value != value) return sign | kInfinity | kQuiet;
    if (field > 2 * kBias) return sign | kInfinity;
    const int dropped = 52 - kFraction + (field < 1 ? 1 - field : 0);
    if (dropped > 53) return sign;
    const uint64_t digits = one | (wide & (one - 1)), half = uint64_t{1} << (dropped - 1);
    const uint64_t rounded = (digits + half - 1 + (digits >> dropped & 1)) >> dropped;
    return sign | static_cast<Bits>((field < 1 ? 0 : uint64_t(field - 1) << kFraction) + rounded);
  }

  static constexpr float Widen(Bits bits) {
    if constexpr (kType == Type::float16) {
      const uint32_t rest = bits & ~kSign, sign = uint32_t(bits & kSign) << 16;
      if (rest >= kInfinity) return __builtin_bit_cast(float, sign | 0x7f800000 | rest << 13);
      return __builtin_bit_cast(float, sign | rest << 13) * 0x1p112f;
    } else {
      return __builtin_bit_cast(float, uint32_t{bits} << (23 - kFraction));
    }
  }
};

template <Type kType>
class Real;
template <class T>
class Integer;

template <class T>
constexpr bool kIsReal = false;
template <Type kType>
constexpr bool kIsReal<Real<kType>> = true;
template <class T>
constexpr bool kIsOurs = kIsReal<T>;
template <class T>
constexpr bool kIsOurs<Integer<T>> = true;

struct Int4 {};

template <class T>
constexpr Type TypeOf() {
  if constexpr (kIsOurs<T>) {
    return T::kElementType;
  } else if constexpr (std::is_same_v<T, Int4>) {
    return Type::int4;
  } else if constexpr (std::is_same_v<T, float>) {
    return Type::float32;
  } else {
    static_assert(std::is_integral_v<T>, "The AI Core has no tensors of this type.");
    constexpr Type kSigned[] = {Type::int8, Type::int16, Type::int32, Type::int64};
    constexpr Type kUnsigned[] = {Type::uint8, Type::uint16, Type::uint32, Type::uint64};
    return (std::is_signed_v<T> ? kSigned : kUnsigned)[__builtin_ctz(sizeof(T))];
  }
}

template <class T>
Scalar ScalarOf(const T& value) {
  if constexpr (kIsOurs<T>) {
    return value.AsScalar();
  } else {
    Scalar scalar{TypeOf<T>()};
    __builtin_memcpy(&scalar.bits, &value, sizeof(T));
    return scalar;
  }
}

#if !TVM_ASCEND_FOLLOWS_VALUES

template <Type kType>
class Real {
 public:
  static constexpr Type kElementType = kType;

  Real() = default;
  template <class T, IfArithmetic<T> = 0>
  constexpr Real(T value) : bits_(Format<kType>::Narrow(value)) {}
  template <Type kOther>
  constexpr Real(Real<kOther> value) : Real(static_cast<float>(value)) {}
  constexpr operator float() const { return Format<kType>::Widen(bits_); }

  constexpr Real& operator+=(float other) { return *this = float{*this} + other; }
  constexpr Real& operator-=(float other) { return *this = float{*this} - other; }
  constexpr Real& operator*=(float other) { return *this = float{*this} * other; }
  constexpr Real& operator/=(float other) { return *this = float{*this} / other; }
  constexpr Real operator-() const { return -float{*this}; }

  Scalar AsScalar() const { return {kType, bits_}; }

 private:
  typename Format<kType>::Bits bits_;
};

using Float = float;

template <class T>
T ReadValue(Place) {
  NeedValues();
}

#endif

}  // namespace tvm_ascend::kernel

#if TVM_ASCEND_FOLLOWS_VALUES
#include "tvm_ascend/ascendc/unknown_values.h"
#endif

using half = tvm_ascend::kernel::Real<tvm_ascend::kernel::Type::float16>;
using bfloat16_t = tvm_ascend::kernel::Real<tvm_ascend::kernel::Type::bfloat16>;
using float16_t = half;
using float32_t = tvm_ascend::kernel::Float;
using int4b_t = tvm_ascend::kernel::Int4;

namespace tvm_ascend::kernel {

// A call's scalar argument, as a T.
template <class T>
class Argument {
 public:
  template <class U,
            std::enable_if_t<std::is_arithmetic_v<U> || std::is_enum_v<U> || kIsOurs<U>, int> = 0>
  Argument(const U& value) : value_(value) {}
  operator Scalar() const { return ScalarOf(value_); }

 private:
  std::conditional_t<TVM_ASCEND_FOLLOWS_VALUES && std::is_integral_v<T>, Integer<T>, T> value_;
};

// It plays no part in deducing T.
template <class T>
using ScalarFor = const Argument<std::enable_if_t<true, T>>&;

namespace builtins {

template <class A, class B, IfArithmetic<A> = 0, IfArithmetic<B> = 0>
constexpr std::common_type_t<A, B> min(A a, B b) {
  return b < a ? b : a;
}
template <class A, class B, IfArithmetic<A> = 0, IfArithmetic<B> = 0>
constexpr std::common_type_t<A, B> max(A a, B b) {
  return a < b ? b : a;
}

}  // namespace builtins
}  // namespace tvm_ascend::kernel

using namespace tvm_ascend::kernel::builtins;

namespace AscendC {

using ::int4b_t;

namespace Std {
using tvm_ascend::kernel::builtins::max, tvm_ascend::kernel::builtins::min;
}

template <class T>
constexpr tvm_ascend::kernel::Float ToFloat(const T& value) {
  return static_cast<tvm_ascend::kernel::Float>(value);
}
template <class T>
constexpr bfloat16_t ToBfloat16(const T& value) {
  return value;
}

}  // namespace AscendC
