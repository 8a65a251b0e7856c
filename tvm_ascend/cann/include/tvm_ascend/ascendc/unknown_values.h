// The numbers of a kernel that reads values from its tensors. numbers.h explains. This needs C++20.
#pragma once

// These could not be read once `float` is a macro.
#include <algorithm>
#include <array>
#include <cfloat>
#include <climits>
#include <cmath>
#include <concepts>
#include <cstdio>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <numeric>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace tvm_ascend::kernel {

template <class T>
concept Number = std::is_arithmetic_v<T> || kIsOurs<T>;

// An integer of a tensor. It can be stored, printed, given to a call, made a float, added,
// subtracted and multiplied.
template <class T>
class Integer {
 public:
  static constexpr Type kElementType = TypeOf<T>();

  explicit Integer(Scalar scalar) : scalar_(scalar) { Hold(scalar_.reg, 1); }
  template <class U>
  Integer(const U& value) : Integer(Converted(value)) {}
  Integer(const Integer& other) : Integer(other.scalar_) {}
  Integer& operator=(Integer other) { return std::swap(scalar_, other.scalar_), *this; }
  ~Integer() { Hold(scalar_.reg, -1); }

  operator T() const {
    if (scalar_.reg >= 0) RefuseValue(scalar_.reg, "is made a plain integer");
    return static_cast<T>(scalar_.bits);
  }

  Integer& operator+=(const Number auto& other) { return *this = *this + other; }
  Integer& operator-=(const Number auto& other) { return *this = *this - other; }
  Integer& operator*=(const Number auto& other) { return *this = *this * other; }

  Scalar AsScalar() const { return scalar_; }

 private:
  template <class U>
  static Scalar Converted(const U& value) {
    if constexpr (kIsOurs<U>) {
      const Scalar scalar = value.AsScalar();
      if (scalar.reg >= 0) return Compute(Function::convert, kElementType, scalar);
    }
    return ScalarOf(static_cast<T>(value));
  }

  Scalar scalar_;
};

template <class T>
T PlainOf(const Integer<T>&);
template <std::integral T>
T PlainOf(T);

#define TVM_ASCEND_INTEGERS(sign, function)                                                  \
  template <class A, class B,                                                                \
            class T = decltype(PlainOf(std::declval<A>()) sign PlainOf(std::declval<B>()))>  \
    requires kIsOurs<A> || kIsOurs<B>                                                        \
  Integer<T> operator sign(const A& a, const B& b) {                                         \
    const Integer<T> x(a), y(b);                                                             \
    if (x.AsScalar().reg < 0 && y.AsScalar().reg < 0) return T{x} sign T{y};                 \
    return Integer<T>(Compute(Function::function, TypeOf<T>(), x.AsScalar(), y.AsScalar())); \
  }
TVM_ASCEND_INTEGERS(+, add)
TVM_ASCEND_INTEGERS(-, sub)
TVM_ASCEND_INTEGERS(*, mul)
#undef TVM_ASCEND_INTEGERS

template <Type kType>
class Real {
  using F = Format<kType>;

 public:
  static constexpr Type kElementType = kType;

  constexpr Real() = default;
  template <class T, IfArithmetic<T> = 0>
  constexpr Real(T value) : bits_(F::Narrow(value)) {}
  template <class T>
    requires kIsOurs<T>
  constexpr Real(const T& value) {
    if (std::is_constant_evaluated() || value.AsScalar().reg < 0) {
      bits_ = F::Narrow(static_cast<double>(value));
    } else {
      *this = Real(Compute(Function::convert, kType, value.AsScalar()));
    }
  }
  explicit Real(Scalar scalar) : bits_(scalar.reg < 0 ? scalar.bits : Naming(scalar.reg)) {
    Hold(scalar.reg, 1);
  }
  constexpr Real(const Real& other) : bits_(other.bits_) { Count(1); }
  constexpr Real& operator=(Real other) { return std::swap(bits_, other.bits_), *this; }
  constexpr ~Real() { Count(-1); }

  template <class T, IfArithmetic<T> = 0>
  constexpr explicit operator T() const {
    return static_cast<T>(Known("is made a plain number"));
  }
  constexpr Real* operator&() { return Known("has its address taken"), this; }
  constexpr const Real* operator&() const { return Known("has its address taken"), this; }

  constexpr Real& operator+=(const Number auto& other) { return *this = *this + other; }
  constexpr Real& operator-=(const Number auto& other) { return *this = *this - other; }
  constexpr Real& operator*=(const Number auto& other) { return *this = *this * other; }
  constexpr Real& operator/=(const Number auto& other) { return *this = *this / other; }

  constexpr float Known(const char* use) const {
    if (IsUnknown()) RefuseValue(Register(), use);
    return F::Widen(bits_);
  }
  constexpr bool IsUnknown() const { return !std::is_constant_evaluated() && Register() >= 0; }
  Scalar AsScalar() const { return {kType, bits_, Register()}; }

 private:
  static constexpr int kNames = F::kQuiet - 1;

  // The second recording names registers with other bits. A kernel that looks at them differs.
  static typename F::Bits Naming(int reg) {
    if (reg >= kNames) RefuseValue(reg, "is one of too many that are held at once");
    return IsSecondRecording() ? F::kSign | F::kInfinity | (kNames - reg)
                               : F::kInfinity | (reg + 1);
  }

  int Register() const {
    const int64_t name = int64_t{bits_ & (F::kSign - 1)} - F::kInfinity;
    if (name < 1 || name > kNames) return -1;
    const int reg = IsSecondRecording() ? kNames - name : name - 1;
    return IsHeld(reg) ? reg : -1;
  }

  constexpr void Count(int change) const {
    if (IsUnknown()) Hold(Register(), change);
  }

  typename F::Bits bits_ = 0;
};

using Float = Real<Type::float32>;

template <class T>
auto ReadValue(Place place) {
  return std::conditional_t<std::is_integral_v<T>, Integer<T>, T>(GetValue(place));
}

constexpr Float Apply(Function function, const Float& a, const Float& b, auto known) {
  if (!a.IsUnknown() && !b.IsUnknown()) return known(a.Known(""), b.Known(""));
  return Float(Compute(function, Type::float32, a.AsScalar(), b.AsScalar()));
}

template <class A, class B>
concept Reals = Number<A> && Number<B> &&
                (kIsReal<A> || kIsReal<B> || (kIsOurs<A> && std::floating_point<B>) ||
                 (std::floating_point<A> && kIsOurs<B>));

#define TVM_ASCEND_ARITHMETIC(name, function, result)                                \
  template <class A, class B>                                                        \
    requires Reals<A, B>                                                             \
  constexpr Float name(const A& a, const B& b) {                                     \
    return Apply(Function::function, a, b, [](float x, float y) { return result; }); \
  }
TVM_ASCEND_ARITHMETIC(operator+, add, x + y)
TVM_ASCEND_ARITHMETIC(operator-, sub, x - y)
TVM_ASCEND_ARITHMETIC(operator*, mul, (x * y))
TVM_ASCEND_ARITHMETIC(operator/, div, x / y)
TVM_ASCEND_ARITHMETIC(max, max, x < y ? y : x)
TVM_ASCEND_ARITHMETIC(min, min, y < x ? y : x)
#undef TVM_ASCEND_ARITHMETIC

template <Type kType>
constexpr Real<kType> operator-(const Real<kType>& a) {
  return Apply(Function::neg, a, 0, [](float x, float) { return -x; });
}
template <Type kType>
Float sqrt(const Real<kType>& a) {
  return Apply(Function::sqrt, a, 0, [](float x, float) { return std::sqrt(x); });
}
template <Type kType>
Real<kType> abs(const Real<kType>& a) {
  return Apply(Function::abs, a, 0, [](float x, float) { return std::abs(x); });
}

template <class A, class B>
  requires Reals<A, B>
constexpr auto operator<=>(const A& a, const B& b) {
  return Float(a).Known("is compared") <=> Float(b).Known("is compared");
}
template <class A, class B>
  requires Reals<A, B>
constexpr bool operator==(const A& a, const B& b) {
  return (a <=> b) == 0;
}

}  // namespace tvm_ascend::kernel

template <>
struct std::numeric_limits<tvm_ascend::kernel::Float> : std::numeric_limits<float> {};

namespace AscendC::Std {
using tvm_ascend::kernel::max, tvm_ascend::kernel::min;
}
