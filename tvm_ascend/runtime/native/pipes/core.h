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
    return {
        reinterpret_cast<std::byte*>(const_cast<std::uint32_t*>(&cursor.instruction().op->scalar)),
        0};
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

}  // namespace ascend
