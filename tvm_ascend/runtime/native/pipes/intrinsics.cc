// The V pipe's instructions of platform/intrinsics.py, but for the reductions.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core.h"
#include "rounding.h"

namespace ascend {
namespace {

using std::int64_t, std::uint32_t;

class Intrinsic {
 public:
  Intrinsic(const Core& core, const Instruction& instruction)
      : core_(core),
        instruction_(instruction),
        dst_(instruction.operands[0]),
        src_(instruction.operands[1]) {}

  void run() const {
    using enum Opcode;
    // clang-format off
    switch (instruction_.opcode) {
      case AND: return each([&](int64_t r, int64_t c) { return bits(1, r, c) & bits(2, r, c); });
      case OR: return each([&](int64_t r, int64_t c) { return bits(1, r, c) | bits(2, r, c); });
      case NOT: return each([&](int64_t r, int64_t c) { return ~bits(1, r, c); });
      case COPY: return each([&](int64_t r, int64_t c) { return bits(1, r, c); });
      case SHIFT_LEFT:
      case SHIFT_RIGHT: return shift();
      case ADD_RELU: return rectified(Binary::add);
      case SUB_RELU: return rectified(Binary::sub);
      case MLA: return multiply_add(2, 0, false);
      case AXPY_WIDE: return multiply_add(kScalar, 0, false);
      case DEQUANTIZE: return dequantize();
      case MADD: return multiply_add(0, 2, get(Param::relu));
      case CHOOSE:
      case CHOOSES: return choose();
      case BROADCAST: return broadcast();
      case TRANSPOSE: return transpose();
      case TRANSPOSE_BLOCKS: return transpose_blocks();
      case GATHER_OFFSETS: return gather();
      case PICK: return pick();
      case SORT: return sort();
      case MERGE: return merge();
      case TO_INT4: return pack();
      case FROM_INT4: return unpack();
      default: core_.fault("is not known to the simulator");
    }
    // clang-format on
  }

 private:
  static constexpr int kScalar = -1;  // in the place of an operand
  static constexpr int kEntryBytes = 8;

  int64_t get(Param name) const { return instruction_.param(name); }
  const Operand& operand(int index) const { return instruction_.operands[index]; }
  Rows rows(int index) const { return core_.rows(operand(index)); }
  std::byte* at(int index, int64_t row, int64_t col) const {
    return rows(index).row(row) + col * operand(index).itemsize;
  }

  uint32_t bits(int index, int64_t row, int64_t col) const {
    uint32_t value;
    std::memcpy(&value, at(index, row, col), sizeof(value));
    return value & ~0u >> (32 - 8 * operand(index).itemsize);
  }

  void each(auto element) const {
    for (int64_t row = 0; row < dst_.rows; ++row) {
      for (int64_t col = 0; col < dst_.cols; ++col) {
        const uint32_t value = element(row, col);
        std::memcpy(at(0, row, col), &value, dst_.itemsize);
      }
    }
  }

  void require_columns(int index, int64_t cols) const {
    if (operand(index).cols < cols)
      core_.fault("has an operand with fewer than ", cols, " columns");
  }

  // A signed number keeps its sign bit in a shift to the left.
  void shift() const {
    const int count = get(Param::bits), width = 8 * dst_.itemsize;
    const bool is_signed = name_of(dst_.dtype).front() != 'u';
    const uint32_t sign = uint32_t{is_signed} << (width - 1);
    each([&](int64_t row, int64_t col) -> uint32_t {
      const uint32_t x = bits(1, row, col);
      if (instruction_.opcode == Opcode::SHIFT_LEFT) {
        return (std::uint64_t{x} << count & ~sign) | (x & sign);
      }
      const int64_t value = int64_t{x ^ sign} - sign;
      const bool rounds = get(Param::rounds) && is_signed && count > 0;
      return (value >> count) + (rounds ? value >> (count - 1) & 1 : 0);
    });
  }

  void rectified(Binary operation) const {
    for (int64_t row = 0; row < dst_.rows; ++row) {
      const Rows to{at(0, row, 0), 0};
      const Region region{1, dst_.cols, core_.overflow};
      core_.simd.combine(operation, dst_.dtype, to, {at(1, row, 0), 0}, {at(2, row, 0), 0}, false,
                         region);
      core_.simd.map(Unary::relu, dst_.dtype, to, to, region);
    }
  }

  // src × operand `factor` + operand `addend`. The product is rounded too, as that of AXPY is.
  void multiply_add(int factor, int addend, bool relu) const {
    const int64_t lanes = kRepeatBytes / dst_.itemsize;
    const Rows product{core_.cube_scratch, 0};
    for (int64_t row = 0; row < dst_.rows; ++row) {
      for (int64_t col = 0; col < dst_.cols; col += lanes) {
        const Region region{1, std::min(lanes, dst_.cols - col), core_.overflow};
        const auto part = [&](int index) {
          const bool is_scalar = index == kScalar;
          const Rows given = is_scalar ? core_.scalar() : Rows{at(index, row, col), 0};
          if (index == 0 || src_.dtype == dst_.dtype) return given;
          const Rows widened{core_.cube_scratch + (index == 1 ? 1 : 2) * kRepeatBytes, 0};
          convert_elements(dst_.dtype, src_.dtype, Rounding::RINT, widened, given,
                           {1, is_scalar ? 1 : region.cols, core_.overflow});
          return widened;
        };
        core_.simd.combine(Binary::mul, dst_.dtype, product, part(1), part(factor),
                           factor == kScalar, region);
        core_.simd.combine(Binary::add, dst_.dtype, part(0), product, part(addend), false, region);
        if (relu) core_.simd.map(Unary::relu, dst_.dtype, part(0), part(0), region);
      }
    }
  }

  void dequantize() const {
    const float scale = value_of(Dtype::float16, core_.scalar().data, core_.overflow.is_wide);
    each([&](int64_t row, int64_t col) {
      uint32_t result = 0;
      core_.store_float(dst_.dtype, reinterpret_cast<std::byte*>(&result),
                        float(std::int32_t(bits(1, row, col))) * scale);
      return result;
    });
  }

  void choose() const {
    require_columns(1, ceil_div(dst_.cols, 8));
    if (instruction_.opcode == Opcode::CHOOSE) {
      return core_.simd.select(dst_.itemsize, rows(0), rows(1), rows(2), rows(3),
                               core_.region(dst_));
    }
    uint32_t scalar;
    std::memcpy(&scalar, core_.scalar().data, sizeof(scalar));
    each([&](int64_t row, int64_t col) {
      return bits(1, row, col / 8) >> col % 8 & 1 ? bits(2, row, col) : scalar;
    });
  }

  void broadcast() const {
    require_columns(1, ceil_div(dst_.cols, dst_.block));
    each([&](int64_t row, int64_t col) { return bits(1, row, col / dst_.block); });
  }

  // Through the scratch, since the chip may do it in place.
  void transpose() const {
    std::memcpy(core_.cube_scratch, core_.data(src_), src_.extent);
    const Rows copy{core_.cube_scratch, rows(1).pitch};
    each([&](int64_t row, int64_t col) {
      uint32_t value;
      std::memcpy(&value, copy.row(col) + row * src_.itemsize, sizeof(value));
      return value;
    });
  }

  // Sixteen blocks are the rows of a matrix, whose columns are written one after another.
  void transpose_blocks() const {
    const int size = dst_.itemsize, used = std::min(kBlockBytes, kFractalRows * size);
    const int to = size == 1 && get(Param::to_high) ? used : 0,
              from = size == 1 && get(Param::from_high) ? used : 0;
    if (dst_.cols * size != kRepeatBytes ||
        !std::ranges::all_of(instruction_.op->operands, &OperandCode::is_strided)) {
      core_.fault("has rows that are no repeats");
    }
    std::byte columns[kFractalRows * kBlockBytes];
    for (int64_t row = 0; row < dst_.rows; ++row) {
      for (int i = 0; i < kFractalRows; ++i) {
        const std::byte* block = core_.piece(operand(2 + i % 2), row, i / 2) + from;
        for (int at = 0; at < used; at += size)
          std::memcpy(columns + at * kFractalRows + i * size, block + at, size);
      }
      for (int i = 0; i < kFractalRows; ++i) {
        std::memcpy(core_.piece(operand(i % 2), row, i / 2) + to, columns + i * used, used);
      }
    }
  }

  void gather() const {
    const int64_t together = get(Param::takes_blocks) ? dst_.block : 1;
    const int64_t bytes = together * dst_.itemsize;
    const int64_t base = get(Param::base), room = src_.extent - base;
    require_columns(2, ceil_div(dst_.cols, together));
    each([&](int64_t row, int64_t col) {
      const int64_t offset = bits(2, row, col / together);
      if (offset % bytes || offset + bytes > room) {
        core_.fault("has the offset ", offset, ", which is no multiple of ", bytes, " within ",
                    room, " bytes");
      }
      return bits(1, 0, (base + offset) / dst_.itemsize + col % together);
    });
  }

  void pick() const {
    const int64_t period = std::min(get(Param::period), src_.cols), phase = get(Param::phase);
    require_columns(1, (dst_.cols - 1) * period + phase + 1);
    each([&](int64_t row, int64_t col) { return bits(1, row, col * period + phase); });
  }

  // NaN counts as the greatest.
  bool precedes(const std::byte* first, const std::byte* second) const {
    const auto a = value_of(src_.dtype, first, core_.overflow.is_wide),
               b = value_of(src_.dtype, second, core_.overflow.is_wide);
    return !std::isnan(b) && !(a <= b);
  }

  void sort() const {
    constexpr int kCount = kRepeatBytes / kEntryBytes;
    require_columns(0, kRepeatBytes / dst_.itemsize);
    require_columns(1, kCount);
    for (int64_t row = 0; row < dst_.rows; ++row) {
      uint32_t order[kCount], entries[kCount][2];
      std::iota(order, order + kCount, 0);
      std::ranges::stable_sort(
          order, [&](int i, int j) { return precedes(at(1, row, i), at(1, row, j)); });
      for (int i = 0; i < kCount; ++i)
        entries[i][0] = bits(1, row, order[i]), entries[i][1] = bits(2, row, order[i]);
      std::memcpy(at(0, row, 0), entries, kRepeatBytes);
    }
  }

  void merge() const {
    const int step = kEntryBytes / dst_.itemsize;
    for (int64_t row = 0; row < dst_.rows; ++row) {
      int64_t heads[kMaxOperands] = {};
      const auto head = [&](int list) { return at(list, row, heads[list]); };
      for (int64_t col = 0; col + step <= dst_.cols; col += step) {
        int best = 0;
        for (int list = 1; list <= get(Param::lists); ++list) {
          if (heads[list] + step <= operand(list).cols &&
              (!best || precedes(head(list), head(best))))
            best = list;
        }
        if (!best) core_.fault("has a result longer than its lists");
        std::memmove(at(0, row, col), head(best), kEntryBytes);
        heads[best] += step;
      }
    }
  }

  void pack() const {
    require_columns(1, 2 * dst_.cols);
    each([&](int64_t row, int64_t col) {
      std::int8_t pair[2];
      convert_elements(Dtype::int8, src_.dtype, instruction_.choice<Rounding>(Param::rounding),
                       {reinterpret_cast<std::byte*>(pair), 0}, {at(1, row, 2 * col), 0},
                       {1, 2, core_.overflow});
      const auto nibble = [](int x) { return std::clamp(x, -8, 7) & 15; };
      return nibble(pair[0]) | nibble(pair[1]) << 4;
    });
  }

  void unpack() const {
    require_columns(1, ceil_div(dst_.cols, 2));
    each([&](int64_t row, int64_t col) {
      std::int8_t value = int((bits(1, row, col / 2) >> col % 2 * 4 & 15) ^ 8) - 8;
      uint32_t result = 0;
      convert_elements(dst_.dtype, Dtype::int8, Rounding::RINT,
                       {reinterpret_cast<std::byte*>(&result), 0},
                       {reinterpret_cast<std::byte*>(&value), 0}, {1, 1, core_.overflow});
      return result;
    });
  }

  const Core& core_;
  const Instruction& instruction_;
  const Operand &dst_, &src_;
};

}  // namespace

void run_intrinsic(const Core& core, const Instruction& instruction) {
  Intrinsic(core, instruction).run();
}

}  // namespace ascend
