// The Matmul object, and the cube's own calls.
#include "global.h"
#include "lib/matmul_intf.h"

using namespace AscendC;

struct Numbers {
  int32_t m, n, k, base_m, base_n, base_k, transposes_a, transposes_b, has_bias, rows, mode;
};

// Each vector core has `rows` of the result, or what is left of them. Through UB it adds a ReLU.
template <class T, class Sum, TPosition kResult>
static void Product(T* a, T* b, Sum* bias, Sum* c, const Numbers& s) {
  TCubeTiling tiling{};
  tiling.M = s.m, tiling.N = tiling.singleCoreN = s.n, tiling.isBias = s.has_bias;
  tiling.Ka = tiling.Kb = tiling.singleCoreK = s.k, tiling.singleCoreM = s.rows;
  tiling.baseM = s.base_m, tiling.baseN = s.base_n, tiling.baseK = s.base_k;
  using Operand = MatmulType<TPosition::GM, CubeFormat::ND, T, true>;
  Matmul<Operand, Operand, MatmulType<kResult, CubeFormat::ND, Sum>> matmul;
  TPipe pipe;
  REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), matmul, &tiling);
  const int first = GetBlockIdx() * s.rows, rows = min(s.rows, s.m - first);
  if (rows <= 0) return;
  matmul.SetTail(rows);
  matmul.SetTensorA(Global(a)[s.transposes_a ? first : first * s.k], s.transposes_a);
  matmul.SetTensorB(Global(b), s.transposes_b);
  if (s.has_bias) matmul.SetBias(Global(bias));
  if (s.mode != 0) {  // it reads its result back, in mode 2 too early
    const LocalTensor<Sum> first_block(TPosition::VECIN, 0, 8);
    matmul.template IterateAll<false>(Global(c), 0, false, true);
    if (s.mode == 1) matmul.WaitIterateAll();
    return DataCopy(first_block, Global(c), 8);
  }
  if (kResult == TPosition::GM) return matmul.IterateAll(Global(c)[first * s.n]);

  TQue<TPosition::VECOUT, 1> out;
  pipe.InitBuffer(out, 2, s.base_m * s.base_n * sizeof(Sum));
  for (int tile = 0, down = Ceil(rows, s.base_m); matmul.Iterate(); ++tile) {
    const int row = tile % down * s.base_m, col = tile / down * s.base_n;
    const int height = min(s.base_m, rows - row), width = min(s.base_n, s.n - col);
    LocalTensor<Sum> sums = out.AllocTensor<Sum>();
    matmul.GetTensorC(sums, 0, true);
    Relu(sums, sums, height * width);
    out.EnQue(sums), out.DeQue<Sum>();
    DataCopy(Global(c)[(first + row) * s.n + col], sums,
             DataCopyParams(height, width / 8, 0, (s.n - width) / 8));
    out.FreeTensor(sums);
  }
}

__global__ __aicore__ void float16(half* a, half* b, float* bias, float* c, void*, Numbers* s) {
  Product<half, float, TPosition::GM>(a, b, bias, c, *s);
}

__global__ __aicore__ void float32(float* a, float* b, float* bias, float* c, void*, Numbers* s) {
  Product<float, float, TPosition::GM>(a, b, bias, c, *s);
}

__global__ __aicore__ void int8(int8_t* a, int8_t* b, int32_t* bias, int32_t* c, void*,
                                Numbers* s) {
  Product<int8_t, int32_t, TPosition::GM>(a, b, bias, c, *s);
}

__global__ __aicore__ void rectified(half* a, half* b, float* bias, float* c, void*, Numbers* s) {
  Product<half, float, TPosition::VECIN>(a, b, bias, c, *s);
}

template <HardEvent event>
static void Sync() {
  SetFlag<event>(0), WaitFlag<event>(0);
}

// 32 × 48 by 48 × 16, with a bias.
template <class Drain>
static void Multiply(half* a, half* b, float* bias, bool has_unit_flag, Drain drain) {
  LocalMemAllocator<Hardware::L1> l1;
  const auto a1 = l1.Alloc<half>(32 * 48), b1 = l1.Alloc<half>(48 * 16);
  const auto bias1 = l1.Alloc<float>(16);
  const LocalTensor<half> a2(TPosition::A2, 0, 32 * 48), b2(TPosition::B2, 0, 48 * 16);
  const LocalTensor<float> bias2(TPosition::C2, 0, 16), sums(TPosition::CO1, 0, 32 * 16);
  DataCopy(a1, Global(a), Nd2NzParams(1, 32, 48, 0, 48, 32, 1, 0));
  DataCopy(b1, Global(b), Nd2NzParams(1, 48, 16, 0, 16, 48, 1, 0));
  DataCopy(bias1, Global(bias), 16);
  Sync<HardEvent::MTE2_MTE1>();
  for (int row : {0, 1})
    LoadData(a2[row * 16 * 48], a1, LoadData2DParams(row, 3, 2, 0, 0, false, 0));
  LoadData(b2, b1, LoadData2DParams(0, 3, 1, 0, 0, true, 0));
  DataCopy(bias2, bias1, DataCopyParams(1, 1, 0, 0));
  Sync<HardEvent::MTE1_M>();
  Mmad(sums, a2, b2, bias2, MmadParams(32, 16, 48, 3 * has_unit_flag, true, false));
  if (!has_unit_flag) Sync<HardEvent::M_FIX>();
  FixpipeParamsV220 params(16, 32, 32, 16, false);
  params.unitFlag = 3 * has_unit_flag;
  drain(sums, params);
}

__global__ __aicore__ void by_hand(half* a, half* b, float* bias, float* c, void*, int32_t* n) {
  Multiply(a, b, bias, n[0], [&](auto sums, auto params) { Fixpipe(Global(c), sums, params); });
}

// With a scale for each column, or else with 0.25 for all.
__global__ __aicore__ void quantised(half* a, half* b, float* bias, uint64_t* scales, int8_t* c,
                                     void*, int32_t* n) {
  Multiply(a, b, bias, false, [&](auto sums, auto params) {
    const LocalTensor<uint64_t> in_l1(TPosition::C1, 8192, 16);
    DataCopy(in_l1, Global(scales), 16);
    Sync<HardEvent::MTE2_FIX>();
    params.quantPre = n[0] ? VQF322B8_PRE : QF322B8_PRE, params.deqScalar = 0x3e800000 | 1ul << 46;
    Fixpipe(Global(c), sums, in_l1, params);
  });
}

// The cube multiplies, and each of its vector cores doubles half of the result.
__global__ __aicore__ void mixed(half* a, half* b, float* bias, float* c, float* workspace,
                                 int32_t* n) {
  if ASCEND_IS_AIC {
    Multiply(a, b, bias, false,
             [&](auto sums, auto params) { Fixpipe(Global(workspace), sums, params); });
    if (n[0]) CrossCoreSetFlag<2, PIPE_FIX>(5);
    return;
  }
  const LocalTensor<float> half_of_it(TPosition::VECIN, 0, 256);
  if (n[0]) CrossCoreWaitFlag(5);
  DataCopy(half_of_it, Global(workspace)[256 * GetSubBlockIdx()], 256);
  Sync<HardEvent::MTE2_V>();
  Add(half_of_it, half_of_it, half_of_it, 256);
  Sync<HardEvent::V_MTE3>();
  DataCopy(Global(c)[256 * GetSubBlockIdx()], half_of_it, 256);
}

// It asks which core it is on, and leaves the cube idle.
__global__ __aicore__ void guarded(float* y, void*, int32_t*) {
  TPipe pipe;
  if ASCEND_IS_AIV
    InitOutput(Global(y)[8 * GetBlockIdx()], 8, float(GetBlockIdx()));
}
