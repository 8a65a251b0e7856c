// Splits a matrix product among cores, and each core's part into blocks that fit the cube.
#pragma once

#include <algorithm>
#include <tuple>

#include "kernel_tiling/kernel_tiling.h"

namespace tvm_ascend::op_host {

// What the user asks for one of M, N and K. A value below 1 leaves the choice to us.
struct MatmulAxis {
  int64_t whole = 0, size = 0;  // of the matrices in memory, and of the part to compute
  int64_t single = 0, min_single = 0, max_single = 0, single_unit = 0;
  int64_t base = 0, min_base = 0, max_base = 0;
};

struct MatmulProblem {
  MatmulAxis m, n, k;
  int64_t cores = 1;
  int64_t a_bits = 16, b_bits = 16, c_bits = 32;
  bool has_bias = false, ends_in_ub = false, walks_n_first = false, splits_k = false;
  int64_t l1 = 0, l0a = 0, l0b = 0, l0c = 0, ub = 0, bias_table = 0;  // in bytes
};

class MatmulSplit {
 public:
  explicit MatmulSplit(const MatmulProblem& problem) : p_(problem) {}

  // Null, or why there is no tiling.
  const char* Choose(AscendC::tiling::TCubeTiling& tiling) {
    for (MatmulAxis* axis : {&p_.m, &p_.n, &p_.k}) {
      if (axis->size < 1) axis->size = axis->whole;
      if (axis->whole < 1) axis->whole = axis->size;
      if (axis->size < 1) return "SetShape or SetOrgShape has to give M, N and K";
    }
    if (!ChooseCores()) return "no split among the cores of SetDim has the single shape asked for";
    if (!ChooseBlocks()) return "no block of the size asked for fits the buffers";
    Fill(tiling);
    return nullptr;
  }

 private:
  static constexpr int64_t kFractal = 16;

  static int64_t Pieces(int64_t size, int64_t piece) { return (size + piece - 1) / piece; }
  static int64_t RoundUp(int64_t size, int64_t unit) { return Pieces(size, unit) * unit; }

  // One core's share if `cores` split the axis: whole blocks, where their size is fixed.
  static int64_t Share(const MatmulAxis& axis, int64_t cores) {
    if (axis.single > 0) return std::min(axis.single, axis.size);
    const int64_t least = std::max(Pieces(axis.size, cores), axis.min_single);
    const int64_t share = RoundUp(least, axis.base > 0 ? axis.base : kFractal);
    return std::min(RoundUp(share, std::max<int64_t>(axis.single_unit, 1)), axis.size);
  }

  // The largest share should be small, and a split without a remainder may be a quarter larger.
  // It may be four times as large if results go to UB, as such kernels often copy whole blocks.
  // Among equals, a core with fixed blocks gets the fewest columns, so that it walks down M with
  // one block of B. Otherwise it gets the least to read, and M is split before N.
  bool ChooseCores() {
    single_k_ = p_.k.single > 0 ? std::min(p_.k.single, p_.k.size) : p_.k.size;
    const int64_t k_cores = p_.splits_k ? Pieces(p_.k.size, single_k_) : 1;
    const bool keeps_b = p_.m.base > 0 && p_.n.base > 0 && !p_.walks_n_first;
    std::tuple<double, int64_t, int64_t> best;
    for (int64_t m_cores = 1; m_cores * k_cores <= p_.cores; ++m_cores) {
      for (int64_t n_cores = 1; m_cores * n_cores * k_cores <= p_.cores; ++n_cores) {
        const int64_t m = Share(p_.m, m_cores), n = Share(p_.n, n_cores);
        const int64_t cores = Pieces(p_.m.size, m) * Pieces(p_.n.size, n) * k_cores;
        if (cores > p_.cores || Exceeds(m, p_.m.max_single) || Exceeds(n, p_.n.max_single))
          continue;
        const double weight = p_.m.size % m || p_.n.size % n ? (p_.ends_in_ub ? 4 : 1.25) : 1;
        const std::tuple cost(weight * m * n, keeps_b ? n : m + n, m);
        if (cores_ == 0 || cost < best) {
          best = cost;
          std::tie(cores_, single_m_, single_n_) = std::tuple(cores, m, n);
        }
      }
    }
    return cores_ > 0;
  }

  static bool Exceeds(int64_t size, int64_t limit) { return limit > 0 && size > limit; }

  struct Sizes {
    int64_t least, most;
  };

  static Sizes BlockSizes(const MatmulAxis& axis, int64_t single, int64_t unit, int64_t usual) {
    if (axis.base > 0) return {axis.base, axis.base};
    int64_t most = std::min(RoundUp(single, unit), std::max(usual, RoundUp(axis.min_base, unit)));
    if (axis.max_base > 0) most = std::min(most, axis.max_base / unit * unit);
    return {std::max(unit, std::min(most, RoundUp(axis.min_base, unit))), most};
  }

  int64_t ABytes() const { return base_m_ * base_k_ * p_.a_bits / 8; }
  int64_t BBytes() const { return base_n_ * base_k_ * p_.b_bits / 8; }
  int64_t CBytes() const { return base_m_ * base_n_ * 4; }
  int64_t BiasBytes() const { return p_.has_bias ? base_n_ * 4 : 0; }

  bool Fits(int64_t buffers) const {
    return buffers * ABytes() <= p_.l0a && buffers * BBytes() <= p_.l0b && CBytes() <= p_.l0c &&
           buffers * (ABytes() + BBytes()) + BiasBytes() <= p_.l1 &&
           !Exceeds(BiasBytes(), p_.bias_table) &&
           (!p_.ends_in_ub || base_m_ * base_n_ * p_.c_bits / 8 <= p_.ub);
  }

  // The largest block of results that fits with two buffers, or else with one, and then the
  // deepest. For results in UB, blocks that leave no remainder come first.
  bool ChooseBlocks() {
    const int64_t k_unit = std::max(kFractal, 256 / p_.a_bits);
    const Sizes m = BlockSizes(p_.m, single_m_, kFractal, 128);
    const Sizes n = BlockSizes(p_.n, single_n_, kFractal, 256);
    const Sizes k = BlockSizes(p_.k, single_k_, k_unit, 512);
    for (const int64_t buffers : {2, 1}) {
      std::tuple<bool, int64_t, int64_t, int64_t, int64_t> best;
      for (base_m_ = m.least; base_m_ <= m.most; base_m_ += kFractal) {
        for (base_n_ = n.least; base_n_ <= n.most; base_n_ += kFractal) {
          const bool is_whole = p_.ends_in_ub && single_m_ % base_m_ + single_n_ % base_n_ == 0;
          for (base_k_ = k.least; base_k_ <= k.most && Fits(buffers); base_k_ += k_unit) {
            best = std::max(best, std::tuple(is_whole, CBytes(), base_k_, base_m_, base_n_));
          }
        }
      }
      std::tie(std::ignore, std::ignore, base_k_, base_m_, base_n_) = best;
      if (base_k_ > 0) return true;
    }
    return false;
  }

  void Fill(AscendC::tiling::TCubeTiling& tiling) const {
    const auto set = [](int32_t& field, int64_t value) { field = static_cast<int32_t>(value); };
    const int64_t room = (p_.l1 - BiasBytes()) / (ABytes() + BBytes());  // in pairs of blocks
    const int64_t steps = Pieces(single_k_, base_k_);
    const int64_t step = steps <= room ? steps : std::max<int64_t>(room / 2, 1);
    tiling = {};
    set(tiling.usedCoreNum, cores_);
    set(tiling.M, p_.m.whole);
    set(tiling.N, p_.n.whole);
    set(tiling.Ka, p_.k.whole);
    set(tiling.Kb, p_.k.whole);
    set(tiling.singleCoreM, single_m_);
    set(tiling.singleCoreN, single_n_);
    set(tiling.singleCoreK, single_k_);
    set(tiling.baseM, base_m_);
    set(tiling.baseN, base_n_);
    set(tiling.baseK, base_k_);
    set(tiling.stepKa, step);
    set(tiling.depthA1, step < steps && 2 * step <= room ? 2 * step : step);
    set(tiling.shareL1Size, tiling.depthA1 * (ABytes() + BBytes()) + BiasBytes());
    set(tiling.shareL0CSize, CBytes());
    tiling.stepKb = tiling.stepKa;
    tiling.depthB1 = tiling.depthA1;
    tiling.stepM = tiling.stepN = tiling.dbL0C = 1;
    tiling.batchM = tiling.batchN = tiling.singleBatchM = tiling.singleBatchN = 1;
    tiling.isBias = p_.has_bias;
    tiling.iterateOrder = p_.walks_n_first;
    tiling.dbL0A = 2 * ABytes() <= p_.l0a ? 2 : 1;
    tiling.dbL0B = 2 * BBytes() <= p_.l0b ? 2 : 1;
  }

  MatmulProblem p_;
  int64_t cores_ = 0, single_m_ = 0, single_n_ = 0, single_k_ = 0;
  int64_t base_m_ = 0, base_n_ = 0, base_k_ = 0;
};

}  // namespace tvm_ascend::op_host
