// The chip's own form of a vector instruction: repeats of strided blocks, under a mask of lanes.
#include <algorithm>
#include <cstring>

#include "core.h"

namespace ascend {

using std::int64_t;

void run_by_repeats(const Core& core, const Instruction& instruction,
                    void (*run)(const Core&, const Instruction&)) {
  const Op& op = *instruction.op;
  const Operand& result = instruction.operands[0];
  const auto takes_part = [&](int64_t col) { return !op.lanes || (*op.lanes)[col]; };
  if (!result.code->is_strided || result.cols * result.itemsize > kRepeatBytes ||
      (op.lanes && result.cols > std::ssize(*op.lanes))) {
    core.fault("has a result whose rows are no repeats");
  }
  // An intrinsic may use the start of the scratch.
  const auto copy_of = [&](int operand) {
    return core.cube_scratch + (operand + 1) * 4 * kRepeatBytes;
  };
  Instruction repeat = instruction;
  for (int64_t row = 0; row < result.rows; ++row) {
    for (int i = 0; i < std::ssize(op.operands); ++i) {
      const Operand& tile = instruction.operands[i];
      if (!tile.code->is_strided) continue;
      // The offsets for a repeat of 16-bit elements take twice its bytes.
      if (tile.cols * tile.itemsize > 2 * kRepeatBytes) core.fault("has rows that are no repeats");
      core.gather_row(copy_of(i), tile, row);
      for (int64_t col = 0; op.lanes && tile.cols == result.cols && col < tile.cols; ++col) {
        if (!takes_part(col)) std::memset(copy_of(i) + col * tile.itemsize, 0, tile.itemsize);
      }
      repeat.operands[i].address = copy_of(i) - core.memories[int(Memory::UB)];
      repeat.operands[i].rows = 1;
    }
    run(core, repeat);
    const int64_t step = op.lanes ? 1 : result.block;
    for (int64_t col = 0; col < result.cols; col += step) {
      if (!takes_part(col)) continue;
      std::memcpy(
          core.piece(result, row, col / result.block) + col % result.block * result.itemsize,
          copy_of(0) + col * result.itemsize, std::min(step, result.cols - col) * result.itemsize);
    }
  }
}

}  // namespace ascend
