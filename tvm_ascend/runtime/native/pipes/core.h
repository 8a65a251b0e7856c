// What an instruction sees while it runs, and the function that executes each pipe's instructions.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "cursor.h"
#include "errors.h"
#include "simd.h"

namespace ascend {

struct Core {
  const Cursor& cursor;
  const Simd& simd;
  std::span<std::byte* const> tensors;
  std::array<std::byte*, kMemoryCount> memories;
  std::byte* cube_scratch;
  Overflow overflow;
  bool poisons;
  std::span<std::uint64_t> registers;  // those that hold tensors' values

  std::byte* data(const Operand& operand) const {
    const bool is_global = operand.memory == Memory::GM;
    return (is_global ? tensors[operand.code->owner] : memories[int(operand.memory)]) +
           operand.address;
  }

  // Of an ND tile, or of a DN tile with one column.
  Rows rows(const Operand& tile) const {
    return {data(tile), (tile.layout == Layout::DN ? 1 : tile.pitch) * tile.itemsize};
  }

  Region region(const Operand& tile) const { return {tile.rows, tile.cols, overflow}; }

  // The immediate, as the first element of every row.
  Rows scalar() const {
    const Op& op = *cursor.instruction().op;
    if (op.scalar_register)
      return {reinterpret_cast<std::byte*>(&registers[*op.scalar_register]), 0};
    return {reinterpret_cast<std::byte*>(const_cast<std::uint32_t*>(&op.scalar)), 0};
  }

  // Rounds to nearest even, and overflows as the vector unit does.
  void store_float(Dtype dtype, std::byte* to, float value) const {
    float padded[kOverread / sizeof(float) + 1] = {value};
    simd.drain(dtype, false, {to, 0}, {reinterpret_cast<std::byte*>(padded), 0}, {1, 1, overflow});
  }

  // Piece number `piece` of a row of a strided tile.
  std::byte* piece(const Operand& tile, std::int64_t row, std::int64_t piece) const {
    return data(tile) + row * tile.code->strides[0] + piece * tile.code->strides[1];
  }

  // Copies a row of a tile in UB to `to`, with its blocks side by side.
  void gather_row(std::byte* to, const Operand& tile, std::int64_t row) const {
    const std::int64_t blocks = ceil_div(tile.cols * tile.itemsize, kBlockBytes);
    const std::int64_t stride = tile.code->is_strided ? tile.code->strides[1] : kBlockBytes;
    simd.copy({to, kBlockBytes}, {rows(tile).row(row), stride}, blocks, kBlockBytes);
  }

  // Calls `visit(rows, first, count)` for each evenly spaced run of a view's rows, in order. All
  // dimensions but the last count as rows.
  template <typename Visit>
  void for_each_run(const Operand& view, Visit visit) const {
    const auto& strides = view.code->strides;
    int outer = view.code->rank - 2;
    std::int64_t count = view.shape[outer], pitch = strides[outer];
    for (; outer > 0; count *= view.shape[--outer]) {
      if (count == 1) pitch = strides[outer - 1];
      if (view.shape[outer - 1] > 1 && strides[outer - 1] != count * pitch) break;
    }
    std::int64_t index[kMaxRank] = {}, offset = 0;
    for (std::int64_t first = 0;; first += count) {
      visit(Rows{data(view) + offset * view.itemsize, pitch * view.itemsize}, first, count);
      int axis = outer - 1;
      for (; axis >= 0 && ++index[axis] == view.shape[axis]; --axis) {
        offset -= (index[axis] - 1) * strides[axis];
        index[axis] = 0;
      }
      if (axis < 0) return;
      offset += strides[axis];
    }
  }

  [[noreturn, gnu::cold, gnu::noinline]] void fault(auto... reason) const {
    cursor.fault(concat(reason...));
  }
};

void run_mte1(const Core& core, const Instruction& instruction);
void run_mte2(const Core& core, const Instruction& instruction);
void run_mte3(const Core& core, const Instruction& instruction);
void run_cube(const Core& core, const Instruction& instruction);
void run_fixpipe(const Core& core, const Instruction& instruction);
void run_vector(const Core& core, const Instruction& instruction);
void run_scalar(const Core& core, const Instruction& instruction);

// Parts of the V pipe.
void run_intrinsic(const Core& core, const Instruction& instruction);
void run_reduction(const Core& core, const Instruction& instruction);
// Hands `run` one row at a time, as plain tiles, and keeps only the results of the chosen lanes.
void run_by_repeats(const Core& core, const Instruction& instruction,
                    void (*run)(const Core&, const Instruction&));

}  // namespace ascend
