#include "footprint.h"

#include <algorithm>
#include <utility>

namespace ascend::timing {

using std::int64_t;

namespace {

// Rows [row, row + rows) of the column blocks that hold [col, col + cols), in an NZ or ZN tile.
Footprint fractal_window(const Operand& tile, int64_t row, int64_t col, int64_t rows,
                         int64_t cols) {
  if (tile.layout == Layout::ZN) {
    std::swap(row, col);
    std::swap(rows, cols);
  }
  const int64_t line = tile.block * tile.itemsize;
  const int64_t begin = tile.address + (col / tile.block * tile.pitch + row) * line;
  return Footprint::contiguous(begin, rows * line)
      .repeat(ceil_div(cols, tile.block), tile.pitch * line);
}

}  // namespace

Footprint& Footprint::repeat(int64_t count, int64_t stride) {
  if (count == 1) return *this;
  end += (count - 1) * stride;
  if (rank == 0 && stride == run) {
    run *= count;
  } else if (rank > 0 && stride == dimensions[rank - 1].count * dimensions[rank - 1].stride) {
    dimensions[rank - 1].count *= count;
  } else {
    dimensions[rank++] = {count, stride};
  }
  return *this;
}

int64_t Footprint::runs() const {
  int64_t count = 1;
  for (int i = 0; i < rank; ++i) count *= dimensions[i].count;
  return count;
}

Footprint footprint_of(const Operand& operand) {
  const int64_t size = operand.itemsize;
  if (operand.memory == Memory::GM) {
    const int rank = operand.code->rank;
    auto footprint = Footprint::contiguous(operand.address, operand.shape[rank - 1] * size);
    for (int i = rank - 2; i >= 0; --i) {
      footprint.repeat(operand.shape[i], operand.code->strides[i] * size);
    }
    return footprint;
  }
  if (operand.code->has_scattered_rows() && operand.cols * size > piece_bytes(operand.memory)) {
    const int64_t piece = piece_bytes(operand.memory);
    return Footprint::contiguous(operand.address, piece)
        .repeat(ceil_div(operand.cols * size, piece), operand.code->strides[1])
        .repeat(operand.rows, operand.code->strides[0]);
  }
  if (operand.layout == Layout::ND || operand.layout == Layout::DN) {
    const auto [lines, length] = operand.layout == Layout::ND
                                     ? std::pair(operand.rows, operand.cols)
                                     : std::pair(operand.cols, operand.rows);
    return Footprint::contiguous(operand.address, length * size)
        .repeat(lines, operand.pitch * size);
  }
  if (operand.memory == Memory::L1 && operand.layout != Layout::NC1HWC0) {
    return fractal_window(operand, 0, 0, operand.rows, operand.cols);
  }
  return Footprint::contiguous(operand.address, operand.extent);
}

Footprint footprint_of(const Instruction& instruction, int index) {
  const Operand &operand = instruction.operands[index], &result = instruction.operands[0];
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::FILLPAD && index == 0) {
    return Footprint::contiguous(operand.address, operand.extent);
  }
  if ((opcode == Opcode::EXTRACT_A || opcode == Opcode::EXTRACT_B) && index == 1) {
    const int64_t row = instruction.param(Param::row), col = instruction.param(Param::col);
    if (row < operand.code->capacity[0] && col < operand.code->capacity[1]) {
      return fractal_window(operand, row, col, result.rows, result.cols);
    }
  }
  return footprint_of(operand);
}

bool overlap(const Footprint& a, const Footprint& b) {
  if (a.begin >= b.end || b.begin >= a.end) return false;
  if (a.rank == 1 && b.rank == 1 && a.dimensions[0].stride == b.dimensions[0].stride) {
    const int64_t pitch = std::max<int64_t>(a.dimensions[0].stride, 1);
    const int64_t shift = ((b.begin - a.begin) % pitch + pitch) % pitch;
    if (a.run <= shift && shift + b.run <= pitch) return false;  // side by side
  }
  const auto [few, many] = a.runs() <= b.runs() ? std::pair(&a, &b) : std::pair(&b, &a);
  return few->any_run(many->begin, many->end, [&](int64_t first) {
    return many->any_run(first, first + few->run, [](int64_t) { return true; });
  });
}

}  // namespace ascend::timing
