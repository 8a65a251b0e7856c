// printf, DumpTensor and assertions. Text appears when the simulator runs the kernel.
#pragma once

#include <cassert>
#include <cstdio>

#include "tvm_ascend/ascendc/tensors.h"

namespace tvm_ascend::kernel {

template <class T>
Printed PrintedOf(const T& value) {
  if constexpr (kIsOurs<T>) {
    if (value.AsScalar().reg >= 0) return {Printed::unknown, 0, 0, nullptr, value.AsScalar()};
    return {kIsReal<T> ? Printed::real : Printed::integer, static_cast<int64_t>(value),
            static_cast<double>(value)};
  } else if constexpr (std::is_convertible_v<T, const char*>) {
    return {Printed::text, 0, 0, value};
  } else if constexpr (std::is_pointer_v<T>) {
    return {Printed::integer, ShownAddress(value)};
  } else if constexpr (std::is_floating_point_v<T>) {
    return {Printed::real, 0, value};
  } else {
    return {Printed::integer, (int64_t)value};
  }
}

template <class... Values>
[[noreturn]] void Assertion(Site site, const char* condition, const char* format = "",
                            const Values&... values) {
  const Call call(site, "An assertion");
  const Printed arguments[] = {PrintedOf(values)..., {}};
  FailAssertion(condition, format, arguments, sizeof...(values));
}

}  // namespace tvm_ascend::kernel

template <class... Values>
void TvmAscendPrint(tvm_ascend::kernel::Site site, const char* format, const Values&... values) {
  const tvm_ascend::kernel::Call call(site, "printf");
  const tvm_ascend::kernel::Printed arguments[] = {tvm_ascend::kernel::PrintedOf(values)..., {}};
  tvm_ascend::kernel::Print(format, arguments, sizeof...(values));
}

namespace AscendC {

using ::printf, ::TvmAscendPrint;

enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC };

// It only lays out the vendor's dump, which is one row here.
struct ShapeInfo {
  ShapeInfo(uint8_t rank = 0, const uint32_t* sizes = nullptr, DataFormat = DataFormat::ND) {}
};

template <class T>
void DumpTensor(const kernel_::Tensor<T>& tensor, uint32_t desc, uint32_t count, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Dump(tensor.place_, desc, count);
}

template <class T>
void DumpTensor(const kernel_::Tensor<T>& tensor, uint32_t desc, uint32_t count, const ShapeInfo&,
                TVM_ASCEND_SITE) {
  DumpTensor(tensor, desc, count, site);
}

template <class T>
void DumpAccChkPoint(const kernel_::Tensor<T>& tensor, uint32_t desc, uint32_t first,
                     uint32_t count, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Dump(tensor.place_.Plus(first), desc, count);
}

inline int64_t GetSystemCycle(TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Warning("it is always 0 here. The profile has the estimated time");
  return 0;
}

inline void Trap(TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::Fault("the kernel stops itself");
}

}  // namespace AscendC

#define printf(...) TvmAscendPrint(::tvm_ascend::kernel::Site::Here(), __VA_ARGS__)
#define PRINTF printf

#define ascendc_assert(condition, ...)                                               \
  ((condition) ? void()                                                              \
               : ::tvm_ascend::kernel::Assertion(::tvm_ascend::kernel::Site::Here(), \
                                                 #condition, ##__VA_ARGS__))
#undef assert
#define assert ascendc_assert
// These are empty on the chip too, and some kernels compile only so.
#define ASSERT(...)
#define ASCENDC_ASSERT(...)
