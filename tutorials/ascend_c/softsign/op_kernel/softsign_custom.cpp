// y = x / (1 + |x|). The blocks take the tiles in turn.
#include "kernel_operator.h"
#include "softsign_custom_tiling.h"

using namespace AscendC;
using T = DTYPE_X;

extern "C" __global__ __aicore__ void softsign_custom(GM_ADDR x, GM_ADDR y, GM_ADDR workspace,
                                                      GM_ADDR tiling) {
  REGISTER_TILING_DEFAULT(SoftsignTiling);
  GET_TILING_DATA(data, tiling);
  GlobalTensor<T> source, target;
  source.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(x), data.size);
  target.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(y), data.size);

  TPipe pipe;
  TQue<TPosition::VECIN, 1> loaded;
  TQue<TPosition::VECOUT, 1> computed;
  pipe.InitBuffer(loaded, data.buffers, data.tileLength * sizeof(T));
  pipe.InitBuffer(computed, data.buffers, data.tileLength * sizeof(T));

  const uint64_t step = GetBlockNum() * data.tileLength;
  for (uint64_t start = GetBlockIdx() * data.tileLength; start < data.size; start += step) {
    const uint32_t count =
        data.size - start < data.tileLength ? data.size - start : data.tileLength;
    const DataCopyExtParams row(1, count * sizeof(T), 0, 0, 0);

    LocalTensor<T> in = loaded.AllocTensor<T>();
    DataCopyPad(in, source[start], row, DataCopyPadExtParams<T>());
    loaded.EnQue(in);

    in = loaded.DeQue<T>();
    LocalTensor<T> out = computed.AllocTensor<T>();
    Abs(out, in, count);
    Adds(out, out, T(1), count);
    Div(out, in, out, count);
    loaded.FreeTensor(in);
    computed.EnQue(out);

    out = computed.DeQue<T>();
    DataCopyPad(target[start], out, row);
    computed.FreeTensor(out);
  }
}
