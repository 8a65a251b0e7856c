// How a kernel reads its tiling data and its tiling key.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernel_tiling/kernel_tiling.h"
#include "tvm_ascend/ascendc/recorder.h"

namespace tvm_ascend::kernel {

// What an operator's tiling function has written. It is empty for a kernel that has none.
struct TilingBytes {
  const uint8_t* start = nullptr;
  uint64_t size = 0;
};
inline TilingBytes tiling_bytes;

// Beyond those bytes the chip would read stale memory.
template <class T>
const T* TilingPointer(const void* tiling, Site site = Site::Here()) {
  if (tiling && tiling == tiling_bytes.start && !__is_empty(T) && sizeof(T) > tiling_bytes.size) {
    const Call call(site, "GET_TILING_DATA");
    char reason[256];
    __builtin_snprintf(
        reason, sizeof reason,
        "it reads %zu bytes of tiling data, and the tiling function gave %zu. That "
        "has to call GetTilingData, or SaveToBuffer and SetDataSize, for this struct",
        sizeof(T), static_cast<size_t>(tiling_bytes.size));
    Fault(reason);
  }
  return static_cast<const T*>(tiling);
}

// A field may be of a class that stands for float, so the bytes are copied.
template <class T>
void CopyTiling(T& to, const void* from) {
  if (!__is_empty(T)) __builtin_memcpy(static_cast<void*>(&to), from, sizeof(T));
}

}  // namespace tvm_ascend::kernel

// An operator's kernel is compiled for one key, which is then a constant, also for #if.
#ifndef TILING_KEY_VAR
#define TILING_KEY_VAR (::tvm_ascend::kernel::TilingKey())
#endif
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define TILING_KEY_LIST(first, second) (TILING_KEY_IS(first) || TILING_KEY_IS(second))

// GET_TILING_DATA reads this struct, or else the one of REGISTER_TILING_DATA_CLASS.
#define REGISTER_TILING_DEFAULT(...) using RegisteredTilingData = __VA_ARGS__
// These size the vendor's buffer. The kernel names such a struct when it reads it.
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define REGISTER_NONE_TILING

#define __tiling_data_ptr__ const

#define TVM_ASCEND_TILING_AT(type, tiling) ::tvm_ascend::kernel::TilingPointer<type>(tiling)

#define GET_TILING_DATA_WITH_STRUCT(type, name, tiling) \
  type name;                                            \
  ::tvm_ascend::kernel::CopyTiling(name, TVM_ASCEND_TILING_AT(type, tiling));

#define GET_TILING_DATA(name, tiling) \
  GET_TILING_DATA_WITH_STRUCT(RegisteredTilingData, name, tiling)

#define GET_TILING_DATA_MEMBER(type, member, name, tiling) \
  decltype(type::member) name;                             \
  ::tvm_ascend::kernel::CopyTiling(name, &TVM_ASCEND_TILING_AT(type, tiling)->member);

#define GET_TILING_DATA_PTR_WITH_STRUCT(type, name, tiling) \
  const type* name = TVM_ASCEND_TILING_AT(type, tiling);

#define COPY_TILING_WITH_STRUCT(type, member, name) const type* name = &(member);
#define COPY_TILING_WITH_ARRAY(type, count, member, name) \
  const auto* name = reinterpret_cast<const type(*)[count]>(&(member));
