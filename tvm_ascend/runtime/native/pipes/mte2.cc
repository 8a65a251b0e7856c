// MTE2: from global memory into L1 and UB.
#include <algorithm>
#include <cstring>

#include "core.h"
#include "launch.h"

namespace ascend {
namespace {

using std::int64_t;

void load_rows(const Core& core, Rows tile, const Operand& view, int64_t bytes) {
  core.for_each_run(view, [&](Rows from, int64_t first, int64_t count) {
    core.simd.copy({tile.row(first), tile.pitch}, from, count, bytes);
  });
}

void load_fractals(const Core& core, const Operand& tile, const Operand& view) {
  const int64_t bytes = view.cols * view.itemsize;
  core.for_each_run(view, [&](Rows from, int64_t first, int64_t count) {
    for (int64_t row = 0; row < count; row += kFractalRows) {
      const int64_t rows = std::min<int64_t>(kFractalRows, count - row);
      std::byte* to = core.data(tile) + (first + row) * kBlockBytes;
      for (int64_t done = 0; done < bytes; done += kBlockBytes, to += tile.pitch * kBlockBytes) {
        const int64_t width = std::min<int64_t>(kBlockBytes, bytes - done);
        if (width < kBlockBytes) std::memset(to, 0, rows * kBlockBytes);
        core.simd.copy({to, kBlockBytes}, {from.row(row) + done, from.pitch}, rows, width);
      }
    }
  });
}

void load_padded(const Core& core, const Instruction& instruction) {
  const Operand &tile = instruction.operands[0], &view = instruction.operands[1];
  const int64_t left = instruction.param(Param::left), size = tile.itemsize;
  if (left + view.cols > tile.cols) core.fault("has rows that are longer than its result's");
  const Rows rows = core.rows(tile);
  load_rows(core, {rows.data + left * size, rows.pitch}, view, view.cols * size);
  for (int64_t row = 0; row < tile.rows; ++row) {
    std::uint64_t value = 0;
    const bool repeats = instruction.param(Param::repeats_first);
    std::memcpy(&value, repeats ? rows.row(row) + left * size : core.scalar().data,
                repeats ? size : std::min<int64_t>(size, sizeof(Op::scalar)));
    for (const auto& [from, to] :
         {std::pair<int64_t, int64_t>{0, left}, {left + view.cols, tile.cols}}) {
      for (int64_t col = from; col < to; ++col)
        std::memcpy(rows.row(row) + col * size, &value, size);
    }
  }
}

}  // namespace

void run_mte2(const Core& core, const Instruction& instruction) {
  const Operand &dst = instruction.operands[0], &src = instruction.operands[1];
  if (instruction.opcode == Opcode::LOAD_NZ) return load_fractals(core, dst, src);
  if (instruction.opcode == Opcode::LOAD_PADDED) return load_padded(core, instruction);
  if (instruction.opcode == Opcode::LOAD_MAP) {
    return load_rows(core, {core.data(dst), kBlockBytes}, src, kBlockBytes);
  }
  const int64_t bytes = src.cols * src.itemsize;
  load_rows(core, core.rows(dst), src, bytes);
  // The chip writes whole blocks, and what follows a row in its last one is undefined.
  for (int64_t row = 0; core.poisons && row < dst.rows; ++row) {
    poison(core.rows(dst).row(row) + bytes, round_up(bytes, kBlockBytes) - bytes);
  }
}

}  // namespace ascend
