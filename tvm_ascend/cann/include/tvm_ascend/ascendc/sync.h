// Flags and barriers, within a core and between cores.
#pragma once

#include "tvm_ascend/ascendc/tensors.h"

enum pipe_t { PIPE_S, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_M, PIPE_V, PIPE_FIX, PIPE_ALL };
enum event_t : int {
  EVENT_ID0,
  EVENT_ID1,
  EVENT_ID2,
  EVENT_ID3,
  EVENT_ID4,
  EVENT_ID5,
  EVENT_ID6,
  EVENT_ID7
};

inline void set_flag(pipe_t source, pipe_t target, int id, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  using tvm_ascend::kernel::Pipe;
  tvm_ascend::kernel::SetFlag(Pipe(source), Pipe(target), id);
}
inline void wait_flag(pipe_t source, pipe_t target, int id, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  using tvm_ascend::kernel::Pipe;
  tvm_ascend::kernel::WaitFlag(Pipe(source), Pipe(target), id);
}
inline void pipe_barrier(pipe_t pipe, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  tvm_ascend::kernel::Barrier(tvm_ascend::kernel::Pipe(pipe));
}

namespace AscendC {

using TEventID = int8_t;

#define TVM_ASCEND_EVENTS(a, b) a##_##b = PIPE_##a * 8 + PIPE_##b, b##_##a = PIPE_##b * 8 + PIPE_##a
// clang-format off
enum class HardEvent : uint8_t {
  TVM_ASCEND_EVENTS(MTE2, V), TVM_ASCEND_EVENTS(MTE3, V), TVM_ASCEND_EVENTS(MTE2, MTE3),
  TVM_ASCEND_EVENTS(S, V), TVM_ASCEND_EVENTS(S, MTE2), TVM_ASCEND_EVENTS(S, MTE3),
  TVM_ASCEND_EVENTS(MTE2, MTE1), TVM_ASCEND_EVENTS(MTE3, MTE1), TVM_ASCEND_EVENTS(MTE1, M),
  TVM_ASCEND_EVENTS(MTE2, M), TVM_ASCEND_EVENTS(M, V), TVM_ASCEND_EVENTS(MTE1, V),
  TVM_ASCEND_EVENTS(M, FIX), TVM_ASCEND_EVENTS(MTE2, FIX), TVM_ASCEND_EVENTS(MTE1, FIX),
  TVM_ASCEND_EVENTS(FIX, S), TVM_ASCEND_EVENTS(M, S), TVM_ASCEND_EVENTS(FIX, MTE3),
  V_V = PIPE_V * 9, FIX_FIX = PIPE_FIX * 9,
};
// clang-format on
#undef TVM_ASCEND_EVENTS

}  // namespace AscendC

namespace tvm_ascend::kernel {

constexpr Pipe SourceOf(AscendC::HardEvent event) { return Pipe(static_cast<int>(event) / 8); }
constexpr Pipe TargetOf(AscendC::HardEvent event) { return Pipe(static_cast<int>(event) % 8); }

}  // namespace tvm_ascend::kernel

namespace AscendC {

template <HardEvent event>
void SetFlag(int32_t id, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::SetFlag(kernel_::SourceOf(event), kernel_::TargetOf(event), id);
}

template <HardEvent event>
void WaitFlag(int32_t id, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::WaitFlag(kernel_::SourceOf(event), kernel_::TargetOf(event), id);
}

template <pipe_t pipe>
void PipeBarrier(TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  pipe_barrier(pipe);
}

template <pipe_t source, pipe_t target>
struct TQueSync {
  void SetFlag(TEventID id, TVM_ASCEND_SITE) { set_flag(source, target, id, site); }
  void WaitFlag(TEventID id, TVM_ASCEND_SITE) { wait_flag(source, target, id, site); }
};

template <uint8_t mode, pipe_t pipe>
void CrossCoreSetFlag(uint16_t id, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::SetCrossCoreFlag(mode, kernel_::Pipe(pipe), id);
}

template <uint8_t mode = 0, pipe_t pipe = PIPE_S>
void CrossCoreWaitFlag(uint16_t id, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::WaitCrossCoreFlag(id);
}

template <bool isAIVOnly = true>
void SyncAll(TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  kernel_::SyncAllCores();
}

// On the chip this one counts in the tensors.
template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<int32_t>& shared, const LocalTensor<int32_t>& own,
             int32_t cores = 0, TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  if (shared.GetPhyAddr() == nullptr || own.GetSize() == 0)
    kernel_::Fault("a tensor has no memory");
  if (cores != 0 && cores != GetBlockNum()) kernel_::Fault("only all the cores can be joined here");
  kernel_::SyncAllCores();
}

// The scalar unit's data cache is not simulated.
enum class CacheLine { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
template <class T, CacheLine, DcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>&) {}
inline void ICachePreLoad(int64_t) {}
enum class MemDsbT { ALL, DDR, UB, SEQ };
template <MemDsbT>
void DataSyncBarrier() {}

// These matter only where the vendor's compiler joins several kernels into one.
inline void SetNextTaskStart() {}
inline void WaitPreTaskEnd() {}

}  // namespace AscendC
