#include "kernel_operator.h"

extern "C" __global__ __aicore__ void spread(GM_ADDR a, GM_ADDR b, GM_ADDR y, GM_ADDR workspace,
                                             GM_ADDR tiling) {
  using namespace AscendC;
  GlobalTensor<float> source, target;
  source.SetGlobalBuffer((__gm__ float*)b);
  target.SetGlobalBuffer((__gm__ float*)y);
  TPipe pipe;
  TBuf<TPosition::VECCALC> buffer;
  pipe.InitBuffer(buffer, ELEMENTS * sizeof(float));
  LocalTensor<float> tile = buffer.Get<float>();
  DataCopy(tile, source, ELEMENTS);
  PipeBarrier<PIPE_ALL>();
  DataCopy(target[GetBlockIdx() * ELEMENTS], tile, ELEMENTS);
}

#ifndef ASCENDC_CPU_DEBUG
void spread_do(uint32_t blocks, void* stream, uint8_t* a, uint8_t* b, uint8_t* y) {
  spread<<<blocks, nullptr, stream>>>(a, b, y, nullptr, nullptr);
  aclrtSynchronizeStream(stream);
}
#endif
