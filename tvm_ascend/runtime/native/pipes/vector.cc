// V: the vector unit, which works within UB.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "core.h"
#include "launch.h"
#include "rounding.h"

namespace ascend {
namespace {

using std::int64_t;

std::uint32_t pad_bits(Dtype dtype, PadValue value) {
  if (value == PadValue::Zero) return 0;
  const bool lowest = value == PadValue::Min;
  const std::uint32_t sign = 1u << (8 * itemsize(dtype) - 1);
  if (dtype == Dtype::float32) return 0x7f800000 | lowest * sign;
  if (dtype == Dtype::bfloat16) return 0x7f80 | lowest * sign;
  if (dtype == Dtype::float16) return 0x7c00 | lowest * sign;
  if (name_of(dtype).front() == 'u') return lowest ? 0 : ~0u;
  return lowest ? sign : sign - 1;
}

class VectorUnit {
 public:
  VectorUnit(const Core& core, const Instruction& instruction)
      : core_(core),
        simd_(core.simd),
        instruction_(instruction),
        dst_(instruction.operands[0]),
        src_(instruction.operands[1]) {}

  void run() const {
    using enum Opcode;
    // clang-format off
    switch (instruction_.opcode) {
      case ADD: return with_tile(Binary::add);
      case SUB: return with_tile(Binary::sub);
      case MUL: return with_tile(Binary::mul);
      case DIV: return with_tile(Binary::div);
      case MAX: return with_tile(Binary::max);
      case MIN: return with_tile(Binary::min);
      case ADDS: return with_scalar(Binary::add);
      case SUBS: return with_scalar(Binary::sub);
      case MULS: return with_scalar(Binary::mul);
      case MAXS: return with_scalar(Binary::max);
      case MINS: return with_scalar(Binary::min);
      case DIVS: return with_scalar(instruction_.param(Param::scalar_first) ? Binary::div_reversed : Binary::div);
      case LRELU: return with_scalar(Binary::leaky_relu);
      case AXPY: return with_scalar(Binary::axpy);
      case ROWEXPANDADD: return with_column(Binary::add);
      case ROWEXPANDSUB: return with_column(Binary::sub);
      case ROWEXPANDMUL: return with_column(Binary::mul);
      case ROWEXPANDDIV: return with_column(Binary::div);
      case COLEXPANDADD: return with_row(Binary::add);
      case COLEXPANDSUB: return with_row(Binary::sub);
      case COLEXPANDMUL: return with_row(Binary::mul);
      case COLEXPANDDIV: return with_row(Binary::div);
      case EXP: return map(Unary::exp);
      case LOG: return map(Unary::log);
      case SQRT: return map(Unary::sqrt);
      case RSQRT: return map(Unary::rsqrt);
      case RECIPROCAL:
      case RECIP: return map(Unary::reciprocal);
      case ABS: return map(Unary::abs);
      case RELU: return map(Unary::relu);
      case NEG: return map(Unary::neg);
      case ROWSUM: return reduce_rows(Binary::add);
      case ROWMAX: return reduce_rows(Binary::max);
      case ROWMIN: return reduce_rows(Binary::min);
      case COLSUM: return reduce_columns(Binary::add);
      case COLMAX: return reduce_columns(Binary::max);
      case COLMIN: return reduce_columns(Binary::min);
      case ROWARGMAX: return argmax();
      case MOVBLOCKS:
      case MOV: return move_blocks(rows(1), src_.rows);
      case COLEXPAND: return move_blocks({core_.data(src_), 0}, dst_.rows);
      case EXPANDS: return simd_.fill(dst_.itemsize, rows(0), core_.scalar(), core_.region(dst_));
      case ROWEXPAND: return simd_.fill(dst_.itemsize, rows(0), rows(1), core_.region(dst_));
      case FILLPAD: return fill_padding();
      case CVT: return convert();
      case TRANS: return simd_.transpose(dst_.itemsize, rows(0), rows(1), core_.region(src_));
      case CMP: return compare(rows(2), false);
      case CMPS: return compare(core_.scalar(), true);
      case SEL: return select();
      case GATHER: return dst_.itemsize == 2 ? gather<2>() : gather<4>();
      case MOVE_ACC_V_SCALED:
      case MOVE_ACC_V: return run_fixpipe(core_, instruction_);  // on a chip that has none
      default: return run_intrinsic(core_, instruction_);
    }
    // clang-format on
  }

 private:
  const Operand& operand(int index) const { return instruction_.operands[index]; }
  Rows rows(int index) const { return core_.rows(operand(index)); }

  // The chip's copy within UB has no mask.
  void move_blocks(Rows from, int64_t count) const {
    simd_.copy(rows(0), from, count, round_up(src_.cols * src_.itemsize, kBlockBytes));
  }

  void map(Unary operation) const {
    simd_.map(operation, dst_.dtype, rows(0), rows(1), core_.region(dst_));
  }

  void combine(Binary operation, Rows other, bool per_row) const {
    simd_.combine(operation, dst_.dtype, rows(0), rows(1), other, per_row, core_.region(dst_));
  }

  void with_tile(Binary operation) const { combine(operation, rows(2), false); }
  void with_scalar(Binary operation) const { combine(operation, core_.scalar(), true); }
  void with_row(Binary operation) const { combine(operation, {core_.data(operand(2)), 0}, false); }

  void with_column(Binary operation) const {
    const Operand& other = operand(2);
    for (int64_t row = 0; other.layout == Layout::ND && row < other.rows; ++row) {
      const std::byte* block = rows(2).row(row);
      if (std::memcmp(block, block + other.itemsize, kBlockBytes - other.itemsize) != 0) {
        core_.fault("has values that differ within the block for row ", row);
      }
    }
    combine(operation, rows(2), true);
  }

  void reduce_rows(Binary operation) const {
    simd_.reduce_rows(operation, dst_.dtype, rows(0), rows(1), core_.region(src_));
  }

  // As on the chip, each row is combined into the result in turn.
  void reduce_columns(Binary operation) const {
    move_blocks(rows(1), 1);
    const Rows result{core_.data(dst_), 0}, rest{rows(1).row(1), rows(1).pitch};
    const Region region{src_.rows - 1, src_.cols, core_.overflow};
    simd_.combine(operation, dst_.dtype, result, result, rest, false, region);
  }

  // The first of the largest, where NaN is larger than any number.
  void argmax() const {
    for (int64_t row = 0; row < src_.rows; ++row) {
      const Rows elements{rows(1).row(row), src_.itemsize};
      std::int32_t best = 0;
      long double largest = -INFINITY;
      for (int64_t col = 0; col < src_.cols && !std::isnan(largest); ++col) {
        const long double value = value_of(src_.dtype, elements.row(col), core_.overflow.is_wide);
        if (!(value <= largest)) best = col, largest = value;
      }
      std::memcpy(rows(0).row(row), &best, sizeof(best));
    }
  }

  void fill_padding() const {
    const auto [height, width] = dst_.code->capacity;
    if (src_.rows > height || src_.cols > width)
      core_.fault("has a result smaller than its source");
    std::uint32_t bits = pad_bits(dst_.dtype, instruction_.choice<PadValue>(Param::value));
    const Rows to = rows(0), value{reinterpret_cast<std::byte*>(&bits), 0};
    if (to.data != rows(1).data) move_blocks(rows(1), src_.rows);
    simd_.fill(dst_.itemsize, {to.data + src_.cols * src_.itemsize, to.pitch}, value,
               {src_.rows, width - src_.cols});
    simd_.fill(dst_.itemsize, {to.row(src_.rows), to.pitch}, value, {height - src_.rows, width});
  }

  void convert() const {
    const auto rounding = instruction_.choice<Rounding>(Param::rounding);
    if (!simd_.convert(dst_.dtype, src_.dtype, rounding, rows(0), rows(1), core_.region(src_))) {
      convert_elements(dst_.dtype, src_.dtype, rounding, rows(0), rows(1), core_.region(src_));
    }
  }

  void check_mask(const Operand& mask, int64_t cols) const {
    if (mask.cols * 8 < cols)
      core_.fault("has a mask of ", mask.cols, " bytes for ", cols, " columns");
  }

  void compare(Rows other, bool per_row) const {
    check_mask(dst_, src_.cols);
    simd_.compare(instruction_.choice<Comparison>(Param::mode), src_.dtype, rows(0), rows(1), other,
                  per_row, core_.region(src_));
  }

  void select() const {
    check_mask(operand(1), dst_.cols);
    simd_.select(dst_.itemsize, rows(0), rows(1), rows(2), rows(3), core_.region(dst_));
  }

  template <int Itemsize>
  void gather() const {
    const std::byte* source = core_.data(src_);
    const int64_t size = src_.extent / Itemsize, cols = dst_.cols;
    for (int64_t row = 0; row < dst_.rows; ++row) {
      const auto* indices = reinterpret_cast<const std::int32_t*>(rows(2).row(row));
      std::byte* to = rows(0).row(row);
      for (int64_t col = 0; col < cols; ++col) {
        const int64_t index = indices[col];
        if (index < 0 || index >= size)
          core_.fault("has the index ", index, " into ", size, " elements");
        std::memmove(to + col * Itemsize, source + index * Itemsize, Itemsize);
      }
    }
  }

  const Core& core_;
  const Simd& simd_;
  const Instruction& instruction_;
  const Operand &dst_, &src_;
};

}  // namespace

void run_vector(const Core& core, const Instruction& instruction) {
  const Op& op = *instruction.op;
  if (instruction.opcode == Opcode::REDUCE) return run_reduction(core, instruction);
  if (instruction.opcode == Opcode::TRANSPOSE_BLOCKS) return run_intrinsic(core, instruction);
  if (op.lanes || std::ranges::any_of(op.operands, &OperandCode::has_scattered_rows)) {
    return run_by_repeats(core, instruction, [](const Core& core, const Instruction& repeat) {
      VectorUnit(core, repeat).run();
    });
  }
  const auto operands = instruction.spec().operands;
  // The chip uses its scratch while it still reads the sources and before it is done with the
  // result.
  const auto spoil_scratch = [&] {
    const Operand& last = instruction.operands[operands.size() - 1];
    if (core.poisons && operands.back().scratch) poison(core.data(last), last.extent);
  };
  spoil_scratch();
  VectorUnit(core, instruction).run();
  spoil_scratch();
}

}  // namespace ascend
