// The Matmul object, for ND operands in global memory, with a bias.
#pragma once

#include "kernel_tiling/kernel_tiling.h"
#include "tvm_ascend/ascendc/queues.h"

enum class CubeFormat { ND, NZ };

namespace AscendC {

using ::CubeFormat;

// The vendor's templates choose among its schedules. Here there is one.
struct MatmulConfig {};
inline constexpr MatmulConfig CFG_NORM{}, CFG_MDL{};

template <TPosition position, CubeFormat format, class Element, bool transposes = false>
struct MatmulType {
  static_assert(format == CubeFormat::ND, "tvm-ascend's Matmul takes only CubeFormat::ND.");
  using T = Element;
  static constexpr TPosition pos = position;
  static constexpr bool isTrans = transposes;
};

template <class A, class B, class C, class Bias = C, const auto& config = CFG_NORM>
class Matmul {
  static_assert(A::pos == TPosition::GM && B::pos == TPosition::GM,
                "tvm-ascend's Matmul takes A and B only from TPosition::GM.");
  using Place = kernel_::Place;
  using Result = typename C::T;

 public:
  void Init(const TCubeTiling* tiling, TPipe* = nullptr) {
    tiling_ = *tiling;
    SetOrgShape(tiling->M, tiling->N, tiling->Ka, tiling->Kb);
    SetSingleShape(tiling->singleCoreM, tiling->singleCoreN, tiling->singleCoreK);
  }
  void End() {}
  void SetLocalWorkspace(const LocalTensor<uint8_t>&) {}  // the 910B needs none

  void SetOrgShape(int m, int n, int ka, int kb, int kc = 0) {
    tiling_.M = m, tiling_.N = n, tiling_.Ka = ka, tiling_.Kb = kb, c_pitch_ = kc ? kc : n;
  }
  void SetOrgShape(int m, int n, int k) { SetOrgShape(m, n, k, k); }
  void SetSingleShape(int m, int n, int k) { m_ = m, n_ = n, k_ = k, tile_ = -1; }
  void SetTail(int m = -1, int n = -1, int k = -1) {
    SetSingleShape(m < 0 ? m_ : m, n < 0 ? n_ : n, k < 0 ? k_ : k);
  }

  void SetTensorA(const GlobalTensor<typename A::T>& a, bool transposes = false, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    if (transposes && !A::isTrans) kernel_::Fault("the MatmulType of A does not allow a transpose");
    a_ = a.place_, transposes_a_ = transposes, tile_ = -1;
  }
  void SetTensorB(const GlobalTensor<typename B::T>& b, bool transposes = false, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    if (transposes && !B::isTrans) kernel_::Fault("the MatmulType of B does not allow a transpose");
    b_ = b.place_, transposes_b_ = transposes, tile_ = -1;
  }
  void SetBias(const GlobalTensor<typename Bias::T>& bias, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    if (!tiling_.isBias)
      kernel_::Fault("the tiling has no bias. Call EnableBias(true) on the host");
    bias_ = bias.place_;
  }
  void DisableBias() { bias_ = {}; }
  void ClearBias() { DisableBias(); }

  // The product of a tile is recorded when its result is asked for.
  template <bool sync = true>
  bool Iterate(bool enPartialSum = false, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    if (enPartialSum) kernel_::Fault("enPartialSum is not supported");
    Whole();
    if (++tile_ < Tiles(m_, tiling_.baseM) * Tiles(n_, tiling_.baseN)) return true;
    tile_ = -1;
    return false;
  }

  template <bool sync = true>
  void GetTensorC(const kernel_::Tensor<Result>& c, uint8_t enAtomic = 0,
                  bool enSequentialWrite = false, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    if (tile_ < 0) kernel_::Fault("no Iterate has returned true before it");
    kernel_::MatmulJob job = Whole(enAtomic);
    const int64_t down = Tiles(m_, job.base_m), across = Tiles(n_, job.base_n);
    const int64_t row = (job.rows_first ? tile_ % down : tile_ / across) * job.base_m;
    const int64_t col = (job.rows_first ? tile_ / down : tile_ % across) * job.base_n;
    job.a = a_.Plus(transposes_a_ ? row : row * job.a_pitch);
    job.b = b_.Plus(transposes_b_ ? col * job.b_pitch : col);
    job.bias = bias_.Plus(col);
    job.m = min(job.base_m, m_ - row), job.n = min(job.base_n, n_ - col);
    job.c = enSequentialWrite ? c.place_ : c.place_.Plus(row * c_pitch_ + col);
    if (enSequentialWrite) job.c_pitch = job.n;
    kernel_::RunMatmul(job);
  }

  template <bool sync = true>
  void IterateAll(const kernel_::Tensor<Result>& c, uint8_t enAtomic = 0,
                  bool enSequentialWrite = false, bool waitIterateAll = false, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    if (enSequentialWrite) kernel_::Fault("enSequentialWrite is supported only in GetTensorC");
    kernel_::MatmulJob job = Whole(enAtomic);
    job.c = c.place_;
    kernel_::RunMatmul(job, sync);
  }
  void WaitIterateAll(TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    kernel_::AwaitMatmul();
  }

 private:
  static int64_t Tiles(int64_t size, int64_t base) { return (size + base - 1) / base; }

  kernel_::MatmulJob Whole(bool is_atomic = false) const {
    const TCubeTiling& t = tiling_;
    if (is_atomic) kernel_::Fault("enAtomic is not supported");
    if (t.baseM < 1 || t.baseN < 1 || t.baseK < 1) {
      kernel_::Fault("the Matmul has no tiling. Give it one in REGIST_MATMUL_OBJ");
    }
    return {a_,
            b_,
            bias_,
            {},
            m_,
            n_,
            k_,
            transposes_a_ ? t.M : t.Ka,
            transposes_b_ ? t.Kb : t.N,
            c_pitch_,
            t.baseM,
            t.baseN,
            t.baseK,
            transposes_a_,
            transposes_b_,
            t.iterateOrder == 0};
  }

  TCubeTiling tiling_;
  Place a_, b_, bias_;
  int64_t m_ = 0, n_ = 0, k_ = 0, c_pitch_ = 0, tile_ = -1;
  bool transposes_a_ = false, transposes_b_ = false;
};

}  // namespace AscendC

namespace matmul = AscendC;

namespace tvm_ascend::kernel {

inline void GiveTilings() {}

// Each object is followed by its tiling, if it has one.
template <class Object, class... Rest>
void GiveTilings(Object& object, const TCubeTiling* tiling, Rest&&... rest) {
  if (tiling != nullptr) object.Init(tiling);
  GiveTilings(rest...);
}

template <class Object>
void GiveTilings(Object&) {}

template <class... Objects>
bool RegisterMatmuls(Site site, bool is_cube_only, Objects&&... objects) {
  const Call call(site, "REGIST_MATMUL_OBJ");
  GiveTilings(objects...);
  return ServeMatmuls(is_cube_only);
}

}  // namespace tvm_ascend::kernel
