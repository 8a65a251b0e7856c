// Kernels that read their tensors' values on the scalar unit, and print.
#include "global.h"
#include "kernel_operator.h"

using namespace AscendC;

// Each row of 64 is divided by the root of its mean square.
__global__ __aicore__ void normalised(float* x, float* y, void*, int32_t* n) {
  LocalMemAllocator<> room;
  const LocalTensor<float> row = room.Alloc<float>(64), squares = room.Alloc<float>(64);
  for (int at = 0; at < 64 * n[0]; at += 64) {
    DataCopy(row, Global(x)[at], 64);
    SetFlag<HardEvent::MTE2_V>(0), WaitFlag<HardEvent::MTE2_V>(0);
    Mul(squares, row, row, 64);
    WholeReduceSum(squares, squares, 64, 1, 1, 1, 8);
    const float mean = squares.GetValue(0) / 64;
    Muls(row, row, 1 / sqrt(mean + 1e-6f), 64);
    SetFlag<HardEvent::V_MTE3>(0), WaitFlag<HardEvent::V_MTE3>(0);
    DataCopy(Global(y)[at], row, 64);
    SetFlag<HardEvent::MTE3_MTE2>(0), WaitFlag<HardEvent::MTE3_MTE2>(0);
  }
}

__global__ __aicore__ void arithmetic(half* x, int8_t* k, half* y, int32_t* z, void*, int32_t* n) {
  float total = 0;
  for (int at = 0; at < n[0]; ++at) {
    const half value = Global(x).GetValue(at);
    const auto count = Global(k).GetValue(at);
    total += max(static_cast<float>(value), -1.5f) - abs(value) * (count * 0.5f);
    Global(y).SetValue(at, static_cast<half>(-total));
    Global(z).SetValue(at, count * count * count - 5 + at);
  }
}

__global__ __aicore__ void steered(int32_t* k, float* x, float* y, void*, int32_t* n) {
  const float value = Global(x).GetValue(0);  // the float
  if (n[0] == 0 && value > 0) return;
  if (n[0] == 1) Global(y).SetValue(Global(k).GetValue(0), value);  // the index
  uint32_t bits;
  __builtin_memcpy(&bits, __builtin_addressof(value), 4);
  if (n[0] == 2) Global(y).SetValue(bits >> 31, value);
  for (int at = 0; n[0] == 3 && at < Global(n).GetValue(1); ++at) Global(y).SetValue(at, value);
}

__global__ __aicore__ void printing(half* x, void*, int32_t*) {
  const LocalTensor<half> row(TPosition::VECIN, 64, 16);
  DataCopy(row, Global(x)[16 * GetBlockIdx()], 16);
  printf("block %02d: %s %.1f %x%% is %f.\n", GetBlockIdx(), "its", 0.5f, 255, row.GetValue(1));
  if (GetBlockIdx() == 1) printf("%p\n", &row);
  DumpTensor(row, 7, 2);
}
