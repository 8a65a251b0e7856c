// The small functions that operators of the vendor's open libraries share on the host side.
#pragma once

#include "tiling/platform/platform_ascendc.h"
#include "tvm_ascend/op_host/checks.h"

namespace Ops::Base {

template <class T>
T FloorDiv(T x, T y) {
  return y == 0 ? x : x / y;
}
template <class T>
T CeilDiv(T x, T y) {
  return y == 0 ? x : x / y + (x % y != 0 && (x < 0) == (y < 0));
}
template <class T>
T FloorAlign(T x, T unit) {
  return FloorDiv(x, unit) * unit;
}
template <class T>
T CeilAlign(T x, T unit) {
  return CeilDiv(x, unit) * unit;
}

template <class Context>
uint32_t GetAivCoreNum(Context* context) {
  return platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAiv();
}
template <class Context>
uint32_t GetAicCoreNum(Context* context) {
  return platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAic();
}
template <class Context>
uint32_t GetUbSize(Context* context) {
  using namespace platform_ascendc;
  uint64_t bytes;
  PlatformAscendC(context->GetPlatformInfo()).GetCoreMemSize(CoreMemType::UB, bytes);
  return static_cast<uint32_t>(bytes);
}
template <class Context>
uint32_t GetUbBlockSize(Context*) {
  return 32;
}
// No chip with vector registers is simulated.
template <class... Context>
bool IsRegbaseSocVersion(Context...) {
  return false;
}

inline const gert::Shape& EnsureNotScalar(const gert::Shape& shape) {
  static const gert::Shape one_element = {1};
  return shape.IsScalar() ? one_element : shape;
}

inline bool IsUnknownRank(const gert::Shape& shape) { return shape == gert::Shape{-2}; }
inline void SetUnknownRank(gert::Shape& shape) { shape = {-2}; }
inline bool IsUnknownShape(const gert::Shape& shape) {
  return std::count(&shape[0], &shape[0] + shape.GetDimNum(), -1) != 0;
}

inline ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context) {
  const gert::Shape* input = context->GetInputShape(0);
  OP_CHECK_NULL_WITH_CONTEXT(context, input);
  for (size_t n = 0; n < context->GetComputeNodeOutputNum(); ++n) {
    *context->GetOutputShape(n) = *input;
  }
  return ge::GRAPH_SUCCESS;
}

// The first output is the first `count` inputs, broadcast as in NumPy.
inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t count = 2) {
  std::vector<int64_t> sizes;  // from the last axis on
  for (size_t n = 0; n < count; ++n) {
    const gert::Shape* input = context->GetInputShape(n);
    OP_CHECK_NULL_WITH_CONTEXT(context, input);
    const size_t rank = input->GetDimNum();
    sizes.resize(std::max(sizes.size(), rank), 1);
    for (size_t back = 0; back < rank; ++back) {
      const int64_t size = input->GetDim(rank - 1 - back);
      if (size == 1 || size == sizes[back] || (size == -1 && sizes[back] != 1)) continue;
      OP_CHECK_IF(sizes[back] != 1 && sizes[back] != -1,
                  tvm_ascend::op_host::Doubt("The inputs' shapes cannot be broadcast."),
                  return ge::GRAPH_FAILED);
      sizes[back] = size;
    }
  }
  gert::Shape& output = *context->GetOutputShape(0) = {};
  std::for_each(sizes.rbegin(), sizes.rend(), [&](int64_t size) { output.AppendDim(size); });
  return ge::GRAPH_SUCCESS;
}

}  // namespace Ops::Base
