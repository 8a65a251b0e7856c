// A kernel that doubles 128 floats, with the fault that its first number chooses.
#include "kernel_operator.h"

using namespace AscendC;

enum Planted {
  kNone,
  kNoEnQue,
  kNoEnQueNorDeQue,
  kNoDeQue,
  kNoFree,
  kMisalignedStart,
  kMisalignedLength,
  kOverflowsBuffer,
  kOverflowsUb,
  kReadsPast,
  kWritesPast,
  kWritesInput,
  kLeavesOutput,
  kWaitsForNothing,
  kLeavesFlag,
  kSetsTwice,
  kSharesOutput,
  kAddsToNothing,
  kReadsWorkspace,
  kUnevenSync,
  kAsserts,
  kStoresUnwritten,
  kReadsBeforeStoring,
  kAddsBeforeStoring,
  kPlainPointer,
  kCrashes,
  kIssuesForever,
  kSpinsForever,
};

__global__ __aicore__ void doubling(float* x, float* y, float* workspace, int32_t* numbers) {
  const auto has = [&](Planted fault) { return numbers[0] == fault; };
  TPipe pipe;
  TQue<TPosition::VECIN, 1> in;
  TQue<TPosition::VECOUT, 1> out;
  pipe.InitBuffer(in, 1, 256);                                    // the queue
  pipe.InitBuffer(out, 2, has(kOverflowsUb) ? 100 * 1024 : 256);  // the room
  GlobalTensor<float> source, target;
  source.SetGlobalBuffer(has(kReadsWorkspace) ? workspace : has(kReadsBeforeStoring) ? y : x);
  target.SetGlobalBuffer(has(kWritesInput) ? x : y);
  if (has(kAddsToNothing) || has(kAddsBeforeStoring)) SetAtomicAdd<float>();

  for (int at = 0; at < (has(kLeavesOutput) ? 64 : 128); at += 64) {
    LocalTensor<float> a = in.AllocTensor<float>();  // the allocation
    const int count = has(kMisalignedLength) ? 60 : has(kMisalignedStart) ? 8 : 64;
    DataCopy(a[has(kMisalignedStart)], source[at + 8 * has(kReadsPast)], count);  // the load
    if (!has(kNoEnQue) && !has(kNoEnQueNorDeQue)) in.EnQue(a);                    // the EnQue
    if (!has(kNoDeQue) && !has(kNoEnQueNorDeQue)) a = in.DeQue<float>();          // the DeQue
    LocalTensor<float> b = out.AllocTensor<float>();
    Add(b, a, a, has(kStoresUnwritten) ? 8 : 64 + has(kOverflowsBuffer));  // the sum
    if (!has(kNoFree)) in.FreeTensor(a);                                   // the release
    out.EnQue(b);
    b = out.DeQue<float>();
    const int shift = has(kWritesPast) ? 16 : has(kSharesOutput) && GetBlockIdx() ? 64 - 2 * at : 0;
    DataCopy(target[at + shift], b, 64);  // the store
    out.FreeTensor(b);
  }

  if (has(kAddsBeforeStoring)) SetAtomicNone(), SyncAll(), InitOutput(target, 128, 0.f);
  if (has(kWaitsForNothing)) WaitFlag<HardEvent::S_V>(EVENT_ID3);               // the wait
  if (has(kLeavesFlag) || has(kSetsTwice)) SetFlag<HardEvent::S_V>(EVENT_ID3);  // the set
  if (has(kSetsTwice)) SetFlag<HardEvent::S_V>(EVENT_ID3);                      // the second set
  if (has(kUnevenSync) && GetBlockIdx() == 0) SyncAll();
  ascendc_assert(!has(kAsserts), "the number is %d\n", numbers[0]);  // the assertion
  if (has(kPlainPointer)) y[0] = x[0];
  if (has(kCrashes)) *reinterpret_cast<volatile int*>(8) = 0;
  while (has(kIssuesForever)) PipeBarrier<PIPE_V>();  // the endless barrier
  for (volatile bool spins = has(kSpinsForever); spins;) continue;
}

// The vendor's compiler puts a barrier between the two sums, unless it is told not to.
__global__ __aicore__ void chained(float* y, float*, int32_t*) {
  LocalMemAllocator<> room;
  const LocalTensor<float> a = room.Alloc<float>(64);
  GlobalTensor<float> target;
  target.SetGlobalBuffer(y);
  Duplicate(a, 3.f, 64);  // the first of the chain
  Add(a, a, a, 64);       // the second of the chain
  SetFlag<HardEvent::V_MTE3>(0), WaitFlag<HardEvent::V_MTE3>(0);
  DataCopy(target, a, 64);
}

// The vendor's call leaves this result on the vector unit, with no flag behind it.
__global__ __aicore__ void largest(float* y, float*, int32_t* mask) {
  const LocalTensor<float> a(TPosition::VECCALC, 0, 64), b(TPosition::VECCALC, 256, 64);
  GlobalTensor<float> target;
  target.SetGlobalBuffer(y);
  Duplicate(a, 3.f, *mask, 1, 1, 8);  // the masked call
  ReduceMax(b, a, b, 64, true);
  DataCopy(target, b, 8);  // the early store
}

// No two of its tiles are the same distance apart.
__global__ __aicore__ void irregular(float* x, float*, float*, int32_t*) {
  GlobalTensor<float> source;
  source.SetGlobalBuffer(x);
  const LocalTensor<float> a(TPosition::VECIN, 0, 8);
  for (uint32_t seed = 1;; seed = seed * 1664525 + 1013904223) {
    DataCopy(a, source[(seed >> 16) % 120], 8);  // the irregular load
  }
}
