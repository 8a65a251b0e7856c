// Copies between global memory and UB, and kernels of many blocks.
#include "global.h"
#include "kernel_operator.h"

using namespace AscendC;

static const auto Ub = [] { return LocalTensor<int16_t>(TPosition::VECIN, 0, 2048); };

// UB starts as -1, and all of it is the result.
template <class Copy>
static void Show(int16_t* y, Copy copy) {
  const LocalTensor<int16_t> ub = Ub();
  Duplicate(ub, int16_t(-1), 2048);
  PipeBarrier<PIPE_ALL>();
  copy(ub);
  PipeBarrier<PIPE_ALL>();
  DataCopy(Global(y), ub, 2048);
}

__global__ __aicore__ void blocks(int16_t* x, int16_t* y, void*, int32_t* n) {
  Show(y, [&](auto ub) { DataCopy(ub, Global(x), DataCopyParams(n[0], n[1], n[2], n[3])); });
}

__global__ __aicore__ void blocks_within_ub(int16_t* x, int16_t* y, void*, int32_t* n) {
  const LocalTensor<int16_t> loaded(TPosition::VECIN, 4096, 2048);
  DataCopy(loaded, Global(x), 2048);
  Show(y, [&](auto ub) { DataCopy(ub, loaded, DataCopyParams(n[0], n[1], n[2], n[3])); });
}

__global__ __aicore__ void padded(int16_t* x, int16_t* y, void*, int32_t* n) {
  SetPadValue(int16_t(-8));
  Show(y, [&](auto ub) {
    DataCopyPad(ub, Global(x), DataCopyExtParams(n[0], 2 * n[1], 2 * n[2], n[3], 0),
                DataCopyPadExtParams<int16_t>(n[6], n[4], n[5], -7));
  });
}

__global__ __aicore__ void ragged_store(int16_t* x, int16_t* y, void*, int32_t* n) {
  DataCopy(Ub(), Global(x), 2048);
  PipeBarrier<PIPE_ALL>();
  DataCopyPad(Global(y), Ub(), DataCopyExtParams(n[0], 2 * n[1], n[2], 2 * n[3], 0));
}

// Rows 1 and 3 of 4 × 80, and of each the columns from 8 to 23 and from 40 to 55.
__global__ __aicore__ void sliced(int16_t* x, int16_t* y, void*, int32_t*) {
  const SliceInfo from[] = {{8, 55, 16, 1, 80}, {1, 3, 1, 1, 4}};
  const SliceInfo to[] = {{0, 31, 0, 1, 32}, {0, 1, 0, 1, 2}};
  Show(y, [&](auto ub) { DataCopy(ub, Global(x), to, from, 2); });
}

// Each block adds its row to the one result, or keeps the larger or the smaller.
__global__ __aicore__ void combined(int16_t* x, int16_t* y, void*, int32_t* n) {
  TPipe pipe;
  TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
  pipe.InitBuffer(queue, 1, 32);
  if (n[1]) {
    if (GetBlockIdx() == 0) InitGlobalMemory(Global(y), 16, int16_t(n[1]));
    if (n[2]) SyncAll();
  }
  const LocalTensor<int16_t> row = queue.AllocTensor<int16_t>();
  DataCopy(row, Global(x)[16 * GetBlockIdx()], 16);
  queue.EnQue(row);
  queue.DeQue<int16_t>();
  n[0] == 0   ? SetAtomicAdd<int16_t>()
  : n[0] == 1 ? SetAtomicMax<int16_t>()
              : SetAtomicMin<int16_t>();
  DataCopy(Global(y), row, 16);
  SetAtomicNone();
  queue.FreeTensor(row);
}

// Each block reads what its neighbour has put in the workspace.
__global__ __aicore__ void rotated(int16_t* x, int16_t* y, int16_t* workspace, int32_t*) {
  const int own = 16 * GetBlockIdx(), next = 16 * ((GetBlockIdx() + 1) % GetBlockNum());
  DataCopy(Ub(), Global(x)[own], 16);
  PipeBarrier<PIPE_ALL>();
  DataCopy(Global(workspace)[own], Ub(), 16);
  SyncAll();
  DataCopy(Ub(), Global(workspace)[next], 16);
  PipeBarrier<PIPE_ALL>();
  DataCopy(Global(y)[own], Ub(), 16);
}

// It reads the one row again and again.
__global__ __aicore__ void rereading(int16_t* x, void*, int32_t* n) {
  GlobalTensor<int16_t> source = Global(x);
  if (n[0]) source.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);
  for (int pass = 0; pass < 100; ++pass) DataCopy(Ub(), source, 2048), PipeBarrier<PIPE_MTE2>();
}

static int tiles_done = 0;  // each block has its own

// The blocks take rows in turn, through queues of two and of three buffers. A block adds 1 to
// its first tile.
__global__ __aicore__ void counted(int16_t* x, int16_t* y, void*, int32_t* n) {
  TPipe pipe;
  TQue<TPosition::VECIN, 2> in;
  TQue<TPosition::VECOUT, 2> out;
  pipe.InitBuffer(in, 2, 32), pipe.InitBuffer(out, 3, 32);
  const int rows = n[0], cols = n[1];
  for (int row = GetBlockIdx(); row < rows; row += GetBlockNum()) {
    for (int col = 0; col < cols; col += 16) {
      const DataCopyExtParams tile(1, 2 * min(16, cols - col), 0, 0, 0);
      LocalTensor<int16_t> a = in.AllocTensor<int16_t>(), b = out.AllocTensor<int16_t>();
      DataCopyPad(a, Global(x)[row * cols + col], tile, {});
      in.EnQue(a), in.DeQue<int16_t>();
      Adds(b, a, int16_t(tiles_done == 0), 16);
      out.EnQue(b), out.DeQue<int16_t>();
      DataCopyPad(Global(y)[row * cols + col], b, tile);
      in.FreeTensor(a), out.FreeTensor(b);
      ++tiles_done;
    }
  }
}
