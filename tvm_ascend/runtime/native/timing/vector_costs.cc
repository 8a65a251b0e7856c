// A tile instruction of the V pipe becomes one or more of the chip's, each of which covers 256
// bytes in a repeat. How many, and the barriers between them, follow the vendor's PTO library.
#include <algorithm>
#include <numeric>

#include "costs.h"

namespace ascend::timing {
namespace {

using std::int64_t;

// Adds up the chip's instructions.
class Tally {
 public:
  explicit Tally(const Constants& constants) : c_(constants) {}

  Tally& run(double instructions, double repeats, double cycles_per_repeat) {
    issued_ += instructions;
    cycles_ += std::max(instructions * c_.vector_min_cycles, repeats * cycles_per_repeat);
    return *this;
  }

  Tally& barriers(double count) {
    cycles_ += count * c_.vector_latency;
    return *this;
  }

  Tally& scalar_work(double operations) {
    scalar_ += operations;
    return *this;
  }

  // Rows that touch run as one long vector. Otherwise a repeat never spans two rows.
  Tally& sweep(int64_t rows, int64_t cols, int64_t lanes, bool dense, double cycles_per_repeat) {
    if (dense) return run(1, ceil_div(rows * cols, lanes), cycles_per_repeat);
    const int64_t per_row = ceil_div(cols, lanes);
    const int64_t instructions = std::min(rows, per_row * ceil_div(rows, kMaxRepeats));
    return run(instructions, rows * per_row, cycles_per_repeat);
  }

  operator Cost() const {
    const double issue = issued_ * c_.issue_cycles + scalar_ * c_.arithmetic_cycles;
    // The pipe cannot finish before its last instruction has been issued.
    return {issue, std::max(cycles_, issued_ > 1 ? issue : 0), c_.vector_latency, {}};
  }

 private:
  const Constants& c_;
  double issued_ = 0, scalar_ = 0, cycles_ = 0;
};

// A repeat reads eight of the sixteen bank groups. Two reads go at once only if they share none.
double two_reads(const Operand& a, const Operand& b) {
  constexpr int64_t kRound = kBankGroups * kBlockBytes;
  const bool in_step = a.rows == 1 || (a.pitch - b.pitch) * a.itemsize % kRound == 0;
  return in_step && std::abs(a.address - b.address) % kRound == kRepeatBytes ? 1 : 2;
}

// The cycles to reach one block in each of sixteen rows.
double column_conflicts(int64_t pitch_bytes) {
  return std::gcd(ceil_div(pitch_bytes, kBlockBytes), int64_t{kBankGroups});
}

Cost transpose(const Operand& dst, const Operand& src, const Constants& c) {
  constexpr double kAddressRegisters = 32;  // written for each strip of columns
  const int64_t strips = ceil_div(src.cols, src.block), size = src.itemsize;
  const double per_repeat =
      std::max({2.0, column_conflicts(src.pitch * size), column_conflicts(dst.pitch * size)});
  const int64_t repeats = strips * ceil_div(src.rows, kFractalRows) * (size == 1 ? 2 : 1);
  return Tally(c)
      .scalar_work(strips * kAddressRegisters)
      .run(strips, repeats, per_repeat)
      .barriers(1)
      .run(1, ceil_div(dst.rows * round_up(dst.cols * size, kBlockBytes), kRepeatBytes), 1);
}

// A repeat takes eight rows, and so meets half the conflicts of sixteen.
Cost move_blocks(const Operand& dst, const Operand& src, const Constants& c) {
  const int64_t repeats = ceil_div(src.rows, kRepeatBytes / kBlockBytes), size = src.itemsize;
  const double conflicts =
      std::max({2.0, column_conflicts(src.pitch * size), column_conflicts(dst.pitch * size)});
  return Tally(c).run(ceil_div(repeats, kMaxRepeats), repeats, conflicts / 2);
}

}  // namespace

Cost cost_of_vector(const Instruction& in, const Constants& c) {
  const Operand &dst = in.operands[0], &src = in.operands[1], &other = in.operands[2];
  int widest = 1;
  bool dense = true;
  double conflicts = 1;  // among the eight blocks of a repeat
  for (std::size_t i = 0; i < in.spec().operands.size(); ++i) {
    const Operand& tile = in.operands[i];
    if (in.spec().operands[i].scratch) continue;
    widest = std::max(widest, tile.itemsize);
    dense &= tile.pitch == tile.cols;
    if (tile.code->has_scattered_rows() && tile.code->strides[1] > 0) {
      conflicts = std::max(conflicts, column_conflicts(tile.code->strides[1]) / 2);
    }
  }
  const int64_t lanes = kRepeatBytes / widest;
  dense = dst.rows == 1 || (dense && (dst.cols >= lanes || dst.code->capacity[0] > kMaxRepeats));
  Tally tally(c);
  const auto each_element = [&](double cycles) -> Tally& {
    return tally.sweep(dst.rows, dst.cols, lanes, dense, std::max(cycles, conflicts));
  };
  const auto each_row = [&](double cycles) -> Tally& {
    return tally.sweep(dst.rows, dst.cols, lanes, false, cycles);
  };
  // A column of values first becomes a column of blocks.
  const auto spread_column = [&] {
    if (other.layout == Layout::DN) tally.run(1, ceil_div(dst.rows, 8), 1).barriers(1);
  };
  // The repeats of a row are combined, a barrier after each, and the last is reduced.
  const auto reduce_rows = [&](double reduce_cycles) -> Tally& {
    const int64_t steps = ceil_div(src.cols, lanes) - 1;
    return tally.run(steps, steps * src.rows, 2).barriers(steps).run(1, src.rows, reduce_cycles);
  };

  using enum Opcode;
  switch (in.opcode) {
    case ADD:
    case SUB:
    case MUL:
    case MAX:
    case MIN:
    case AND:
    case OR:
    case ADD_RELU:
    case SUB_RELU:
      return each_element(two_reads(src, other));
    case AXPY:
    case AXPY_WIDE:
      return each_element(two_reads(dst, src));
    case DIV:
      return each_element(c.divide_cycles);
    case DIVS:
    case RECIP:  // both fill a vector with the scalar, and divide
      each_element(1).barriers(1);
      return each_element(c.divide_cycles);
    case EXP:
    case LOG:
    case SQRT:
      return each_element(lanes / c.slow_elements);
    case CMP:
      return tally.sweep(src.rows, src.cols, lanes, false, two_reads(src, other));
    case CMPS:
      return tally.sweep(src.rows, src.cols, lanes, false, 1);
    case SEL:  // the mask register is set for each row
      return tally.run(dst.rows, dst.rows, 1)
          .barriers(2 * dst.rows)
          .run(dst.rows, dst.rows * ceil_div(dst.cols, lanes), 2);
    case GATHER:  // each row's indices become byte offsets first
      return tally.run(dst.rows, dst.rows * ceil_div(dst.cols, lanes), 1)
          .barriers(dst.rows)
          .run(dst.rows, dst.rows * dst.cols, 1 / c.gather_elements);
    case FILLPAD: {
      const int64_t rows = dst.code->capacity[0], cols = dst.code->capacity[1];
      if (dst.address != src.address) tally.sweep(src.rows, src.cols, lanes, false, 1).barriers(1);
      if (cols > src.cols) tally.sweep(src.rows, cols - src.cols, lanes, false, 1);
      return tally.sweep(rows - src.rows, cols, lanes, true, 1);
    }
    case ROWSUM:
      return reduce_rows(src.dtype == Dtype::float32 ? c.float32_sum_cycles : c.reduce_cycles);
    case ROWMAX:
    case ROWMIN:
      return reduce_rows(c.reduce_cycles);
    case ROWARGMAX:  // every repeat is reduced, and then the results of each row
      return tally.run(src.rows, src.rows * (ceil_div(src.cols, lanes) + 1), c.reduce_cycles)
          .barriers(2 * src.rows);
    case COLSUM:
    case COLMAX:
    case COLMIN:
      return tally.run(src.rows, src.rows * ceil_div(src.cols, lanes), 2).barriers(src.rows - 1);
    case ROWEXPAND:  // wider than a block, each value passes through the scalar unit
      if (dst.cols <= dst.block) return tally.run(1, ceil_div(dst.rows, 8), 1);
      return tally.run(dst.rows, dst.rows * ceil_div(dst.cols, lanes), 1).barriers(2 * dst.rows);
    case COLEXPAND:
      return tally.run(dst.rows, dst.rows * ceil_div(dst.cols, lanes), 1);
    case ROWEXPANDADD:
    case ROWEXPANDSUB:
    case ROWEXPANDMUL:  // the block of one row shares a bank group with every other repeat
      spread_column();
      return each_row(1.5);
    case ROWEXPANDDIV:
      spread_column();
      return each_row(c.divide_cycles);
    case COLEXPANDADD:
    case COLEXPANDSUB:
    case COLEXPANDMUL:
      return each_row(2);
    case COLEXPANDDIV:
      return each_row(c.divide_cycles);
    case MLA:
    case MADD:
    case CHOOSE:
      return each_element(2);
    case GATHER_OFFSETS:
      return each_element(in.param(Param::takes_blocks) ? 2 : lanes / c.gather_elements);
    case PICK:
    case TO_INT4:
      return tally.sweep(src.rows, src.cols, lanes, false, conflicts);
    case TRANSPOSE:
      return tally.run(1, ceil_div(src.bytes(), kRepeatBytes), 2);
    case TRANSPOSE_BLOCKS:  // the addresses of both lists go to registers first
      return tally.scalar_work(2 * kFractalRows).run(1, dst.rows, 2 * conflicts);
    case SORT:
    case MERGE:  // two entries of eight bytes in a cycle
      return tally.run(1, dst.bytes() / 16, 1);
    case REDUCE: {
      const int64_t group = in.param(Param::group);
      const bool sums = in.choice<Combination>(Param::combination) == Combination::SUM;
      const double cycles = group > 0 && group <= src.block       ? 1
                            : sums && src.dtype == Dtype::float32 ? c.float32_sum_cycles
                                                                  : c.reduce_cycles;
      return tally.sweep(src.rows, src.cols, lanes, false, std::max(cycles, conflicts));
    }
    case MOVBLOCKS:
      return move_blocks(dst, src, c);
    case TRANS:
      return transpose(dst, src, c);
    default:
      return each_element(1);
  }
}

}  // namespace ascend::timing
