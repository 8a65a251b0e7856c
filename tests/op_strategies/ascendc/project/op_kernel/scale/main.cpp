#include "kernel_operator.h"
#include "scale_key.h"

// 9 is the fourth value of TAG, which follows the eight bits of the dtype.
#if ORIG_DTYPE_X != DT_FLOAT || ORIG_DTYPE_Y == DT_INT8 || FORMAT_X != FORMAT_ND || \
    TILING_KEY_VAR != (3 << 8) || FROM_CMAKE != 2
#error "A macro is wrong."
#endif

// __global__ __aicore__ void paired(GM_ADDR a) {}

template <class T, int TAG>
__global__ __aicore__ void scale(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling) {
  using namespace AscendC;
  static_assert(TAG == 9 && sizeof(T) == sizeof(DTYPE_X));
  GET_TILING_DATA(data, tiling);
  const uint32_t count = data.size / data.blocks;
  GlobalTensor<T> source, target;
  source.SetGlobalBuffer((__gm__ T*)x + GetBlockIdx() * count, count);
  target.SetGlobalBuffer((__gm__ T*)y + GetBlockIdx() * count, count);
  TPipe pipe;
  TBuf<TPosition::VECCALC> buffer;
  pipe.InitBuffer(buffer, count * sizeof(T));
  LocalTensor<T> tile = buffer.Get<T>();
  DataCopy(tile, source, count);
  PipeBarrier<PIPE_ALL>();
  Muls(tile, tile, data.terms.factor, count);
  PipeBarrier<PIPE_ALL>();
  Adds(tile, tile, T(data.terms.values[FROM_CMAKE]), count);
  PipeBarrier<PIPE_ALL>();
  DataCopy(target, tile, count);
}
