// The host side of the Matmul object. A function that fails returns -1.
#pragma once

#include <cstdio>

#include "tiling/matmul/matmul_tilingdata.h"
#include "tiling/platform/platform_ascendc.h"
#include "tvm_ascend/op_host/matmul_split.h"

namespace matmul_tiling {

enum class DataType : int32_t {
  DT_FLOAT = 0,
  DT_FLOAT16 = 1,
  DT_INT8 = 2,
  DT_INT32 = 3,
  DT_UINT8 = 4,
  DT_BF16 = 27,
  DT_INT4 = 29,
  DT_BFLOAT16 = 33
};
enum class TPosition : int32_t {
  GM,
  A1,
  A2,
  B1,
  B2,
  C1,
  C2,
  CO1,
  CO2,
  VECIN,
  VECOUT,
  VECCALC,
  LCM = VECCALC,
  SPM,
  TSCM
};
enum class CubeFormat : int32_t { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR };
enum class MatrixTraverse : int32_t { NOSET, FIRSTM, FIRSTN };

struct PlatformInfo {
  platform_ascendc::SocVersion socVersion;
  uint64_t l1Size = 0, l0CSize = 0, ubSize = 0, l0ASize = 0, l0BSize = 0;
};

class MatmulApiTilingBase {
 public:
  MatmulApiTilingBase()
      : MatmulApiTilingBase(platform_ascendc::PlatformAscendC(&tvm_ascend::op_host::Chip())) {}
  explicit MatmulApiTilingBase(const platform_ascendc::PlatformAscendC& platform) {
    using Memory = platform_ascendc::CoreMemType;
    const auto bytes = [&](Memory memory) {
      uint64_t size = 0;
      platform.GetCoreMemSize(memory, size);
      return size;
    };
    Use({platform.GetSocVersion(), bytes(Memory::L1), bytes(Memory::L0_C), bytes(Memory::UB),
         bytes(Memory::L0_A), bytes(Memory::L0_B)});
    problem_.bias_table = static_cast<int64_t>(bytes(Memory::BT));
  }
  explicit MatmulApiTilingBase(const PlatformInfo& platform) : MatmulApiTilingBase() {
    Use(platform);
  }

  // The split depends on no format and no transposition. The kernel's own types state those.
  int32_t SetAType(TPosition, CubeFormat, DataType dtype, bool /*transposed*/ = false) {
    return Set(problem_.a_bits, Bits(dtype));
  }
  int32_t SetBType(TPosition, CubeFormat, DataType dtype, bool /*transposed*/ = false) {
    return Set(problem_.b_bits, Bits(dtype));
  }
  int32_t SetCType(TPosition position, CubeFormat, DataType dtype) {
    problem_.ends_in_ub = position >= TPosition::VECIN && position <= TPosition::VECCALC;
    return Set(problem_.c_bits, Bits(dtype));
  }
  int32_t SetBiasType(TPosition, CubeFormat, DataType) { return 0; }
  int32_t EnableBias(bool has_bias = false) { return Set(problem_.has_bias, has_bias); }
  int32_t SetBias(bool has_bias = false) { return EnableBias(has_bias); }

  int32_t SetShape(int32_t m, int32_t n, int32_t k) { return SetAxes(&Axis::size, m, n, k); }
  int32_t SetOrgShape(int32_t m, int32_t n, int32_t k) { return SetOrgShape(m, n, k, k); }
  int32_t SetOrgShape(int32_t m, int32_t n, int32_t ka, int32_t kb) {
    kb_ = kb;
    return SetAxes(&Axis::whole, m, n, ka);
  }

  int32_t SetFixSplit(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
    if ((m > 0 && m % 16) || (n > 0 && n % 16) || (k > 0 && k % 8)) {
      return Fail("SetFixSplit takes sizes of whole fractals");
    }
    return SetAxes(&Axis::base, m, n, k);
  }
  int32_t SetSplitRange(int32_t max_m = -1, int32_t max_n = -1, int32_t max_k = -1,
                        int32_t min_m = -1, int32_t min_n = -1, int32_t min_k = -1) {
    SetAxes(&Axis::max_base, max_m, max_n, max_k);
    return SetAxes(&Axis::min_base, min_m, min_n, min_k);
  }
  int32_t SetTraverse(MatrixTraverse order) {
    return Set(problem_.walks_n_first, order == MatrixTraverse::FIRSTN);
  }
  // In bytes. -1 stands for the whole buffer.
  int32_t SetBufferSpace(int32_t l1 = -1, int32_t l0c = -1, int32_t ub = -1, int32_t bias = -1) {
    if (std::min({l1, l0c, ub, bias}) < -1) return Fail("SetBufferSpace got a size below -1");
    limits_[0] = l1, limits_[1] = l0c, limits_[2] = ub, limits_[3] = bias;
    return 0;
  }
  // L0A and L0B have two buffers wherever those fit.
  int32_t SetDoubleBuffer(bool, bool, bool, bool, bool = true, bool = true) { return 0; }

  int64_t GetTiling(AscendC::tiling::TCubeTiling& tiling) {
    tvm_ascend::op_host::MatmulProblem problem = problem_;
    int64_t* sizes[] = {&problem.l1, &problem.l0c, &problem.ub, &problem.bias_table};
    for (int n = 0; n < 4; ++n) {
      if (limits_[n] >= 0) *sizes[n] = std::min(*sizes[n], limits_[n]);
    }
    if (const char* why = tvm_ascend::op_host::MatmulSplit(problem).Choose(chosen_)) {
      return Fail(why);
    }
    if (kb_ > 0) chosen_.Kb = kb_;
    tiling = chosen_;
    return 0;
  }
  int64_t GetTiling(optiling::TCubeTiling& tiling) {
    if (GetTiling(chosen_) != 0) return -1;
#define TVM_ASCEND_FIELD(name) tiling.set_##name(chosen_.name);
    TVM_ASCEND_CUBE_TILING_FIELDS(TVM_ASCEND_FIELD)
#undef TVM_ASCEND_FIELD
    return 0;
  }

  int32_t GetBaseM() const { return chosen_.baseM; }
  int32_t GetBaseN() const { return chosen_.baseN; }
  int32_t GetBaseK() const { return chosen_.baseK; }

 protected:
  using Axis = tvm_ascend::op_host::MatmulAxis;

  template <class T>
  static int32_t Set(T& field, T value) {
    field = value;
    return 0;
  }
  int32_t SetAxes(int64_t Axis::* field, int32_t m, int32_t n, int32_t k) {
    problem_.m.*field = m, problem_.n.*field = n, problem_.k.*field = k;
    return 0;
  }
  static int32_t Fail(const char* why) {
    std::fprintf(stderr, "Matmul tiling: %s.\n", why);
    return -1;
  }

  tvm_ascend::op_host::MatmulProblem problem_;
  AscendC::tiling::TCubeTiling chosen_;

 private:
  static int64_t Bits(DataType dtype) {
    if (dtype == DataType::DT_FLOAT || dtype == DataType::DT_INT32) return 32;
    if (dtype == DataType::DT_INT8 || dtype == DataType::DT_UINT8) return 8;
    return dtype == DataType::DT_INT4 ? 4 : 16;
  }
  void Use(const PlatformInfo& platform) {
    problem_.l1 = static_cast<int64_t>(platform.l1Size);
    problem_.l0a = static_cast<int64_t>(platform.l0ASize);
    problem_.l0b = static_cast<int64_t>(platform.l0BSize);
    problem_.l0c = static_cast<int64_t>(platform.l0CSize);
    problem_.ub = static_cast<int64_t>(platform.ubSize);
  }

  int32_t kb_ = 0;
  int64_t limits_[4] = {-1, -1, -1, -1};
};

class MatmulApiTiling : public MatmulApiTilingBase {
 public:
  using MatmulApiTilingBase::MatmulApiTilingBase;
};

class MultiCoreMatmulTiling : public MatmulApiTilingBase {
 public:
  using MatmulApiTilingBase::MatmulApiTilingBase;

  int32_t SetDim(int32_t cores) {
    if (cores < 1 || cores > 65535) return Fail("SetDim takes from 1 to 65535 cores");
    return Set<int64_t>(problem_.cores, cores);
  }
  int32_t SetSingleShape(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
    return SetAxes(&Axis::single, m, n, k);
  }
  int32_t SetSingleRange(int32_t max_m = -1, int32_t max_n = -1, int32_t max_k = -1,
                         int32_t min_m = -1, int32_t min_n = -1, int32_t min_k = -1) {
    SetAxes(&Axis::max_single, max_m, max_n, max_k);
    return SetAxes(&Axis::min_single, min_m, min_n, min_k);
  }
  int32_t SetAlignSplit(int32_t m, int32_t n, int32_t k) {
    return SetAxes(&Axis::single_unit, m, n, k);
  }
  // K is split only as SetSingleShape says.
  void EnableMultiCoreSplitK(bool allowed) { problem_.splits_k = allowed; }

  // These two follow GetTiling.
  int32_t GetSingleShape(int32_t& m, int32_t& n, int32_t& k) const {
    m = chosen_.singleCoreM, n = chosen_.singleCoreN, k = chosen_.singleCoreK;
    return chosen_.usedCoreNum > 0 ? 0 : -1;
  }
  int32_t GetCoreNum(int32_t& cores, int32_t& m_cores, int32_t& n_cores) const {
    if (chosen_.usedCoreNum == 0) return -1;
    const auto pieces = [](const Axis& axis, int32_t single) {
      return static_cast<int32_t>(((axis.size > 0 ? axis.size : axis.whole) - 1) / single + 1);
    };
    cores = chosen_.usedCoreNum;
    m_cores = pieces(problem_.m, chosen_.singleCoreM);
    n_cores = pieces(problem_.n, chosen_.singleCoreN);
    return 0;
  }
};

}  // namespace matmul_tiling
