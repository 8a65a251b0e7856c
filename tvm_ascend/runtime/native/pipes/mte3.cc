// MTE3: out of UB, into global memory or L1.
#include <algorithm>

#include "core.h"
#include "rounding.h"

namespace ascend {
namespace {

// A kernel with such stores runs on one thread.
void combine_into(const Core& core, Combination combination, const Operand& tile, std::byte* to,
                  std::byte* from) {
  if (tile.dtype == Dtype::int8 || tile.dtype == Dtype::bfloat16) {  // no loop computes on these
    for (std::int64_t at = 0; at < tile.cols * tile.itemsize; at += tile.itemsize) {
      const float a = value_of(tile.dtype, to + at), b = value_of(tile.dtype, from + at);
      const float result = combination == Combination::SUM   ? a + b
                           : combination == Combination::MAX ? std::max(a, b)
                                                             : std::min(a, b);
      if (tile.dtype == Dtype::int8) {
        to[at] = std::byte(int(result));
      } else {
        core.store_float(tile.dtype, to + at, result);
      }
    }
    return;
  }
  // The loops read past their sources, which they may not do in global memory.
  constexpr std::int64_t kAtOnce = 1024;
  const Rows old{core.cube_scratch, 0};
  for (std::int64_t col = 0; col < tile.cols; col += kAtOnce) {
    const std::int64_t cols = std::min(kAtOnce, tile.cols - col), at = col * tile.itemsize;
    core.simd.copy(old, {to + at, 0}, 1, cols * tile.itemsize);
    core.simd.combine(binary_of(combination), tile.dtype, {to + at, 0}, old, {from + at, 0}, false,
                      {1, cols, core.overflow});
  }
}

}  // namespace

void run_mte3(const Core& core, const Instruction& instruction) {
  const Operand &dst = instruction.operands[0], &src = instruction.operands[1];
  const Rows from = core.rows(src);
  const std::int64_t bytes = src.cols * src.itemsize;
  if (instruction.opcode == Opcode::MOVE_UB_L1) {
    return core.simd.copy(core.rows(dst), from, src.rows, round_up(bytes, kBlockBytes));
  }
  core.for_each_run(dst, [&](Rows to, std::int64_t first, std::int64_t count) {
    if (instruction.opcode == Opcode::STORE_UB) {
      return core.simd.copy(to, {from.row(first), from.pitch}, count, bytes);
    }
    const auto combination = instruction.choice<Combination>(Param::combination);
    for (std::int64_t row = 0; row < count; ++row) {
      combine_into(core, combination, src, to.row(row), from.row(first + row));
    }
  });
}

}  // namespace ascend
