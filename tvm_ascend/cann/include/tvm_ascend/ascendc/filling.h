// Fills global memory, through the part of UB that no buffer has taken.
#pragma once

#include "tvm_ascend/ascendc/arranging.h"
#include "tvm_ascend/ascendc/copies.h"
#include "tvm_ascend/ascendc/queues.h"

namespace AscendC {

template <class T, TPosition position>
bool PopStackBuffer(LocalTensor<T>& rest, TVM_ASCEND_SITE) {
  static_assert(kernel_::Describe(position).memory == kernel_::Memory::UB,
                "tvm-ascend's PopStackBuffer takes only a position in UB.");
  TVM_ASCEND_CALL;
  rest = LocalTensor<T>::Of(kernel_::AddRestOfUb(), 0);
  return true;
}

template <class T>
void InitOutput(const GlobalTensor<T>& dst, uint64_t size, kernel_::ScalarFor<T> value = 0,
                TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  if (size == 0) return;
  LocalTensor<T> rest;
  PopStackBuffer<T, TPosition::LCM>(rest);
  const uint64_t step =
      min(min(size, rest.GetSize()), MAX_REPEAT_TIMES * ONE_REPEAT_BYTE_SIZE / sizeof(T));
  Duplicate(rest, value, step);
  const TEventID id = GetTPipePtr()->FetchEventID(HardEvent::V_MTE3);
  SetFlag<HardEvent::V_MTE3>(id), WaitFlag<HardEvent::V_MTE3>(id);
  for (uint64_t at = 0; at < size; at += step) {
    DataCopyPad(dst[at], rest, DataCopyExtParams(1, min(step, size - at) * sizeof(T), 0, 0, 0));
  }
}

#define TVM_ASCEND_FILL(Name)                                                       \
  template <class T>                                                                \
  void Name(const GlobalTensor<T>& dst, uint64_t size, kernel_::ScalarFor<T> value, \
            TVM_ASCEND_SITE) {                                                      \
    TVM_ASCEND_CALL;                                                                \
    InitOutput(dst, size, value);                                                   \
    PipeBarrier<PIPE_MTE3>();                                                       \
  }
TVM_ASCEND_FILL(InitGlobalMemory)
TVM_ASCEND_FILL(Fill)
#undef TVM_ASCEND_FILL

}  // namespace AscendC
