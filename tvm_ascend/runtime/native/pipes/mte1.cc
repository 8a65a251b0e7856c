// MTE1: from L1 into L0A, L0B and the bias table.
#include <algorithm>
#include <cstring>

#include "core.h"

namespace ascend {
namespace {

using std::int64_t;

constexpr int64_t kFractalBytes = kFractalRows * kBlockBytes;

// Both operands of the cube are made of fractals of 16 lines, each a block along K. A line is a
// row of the left operand, or a column of the right.
void extract(const Core& core, const Instruction& instruction) {
  const Operand &dst = instruction.operands[0], &src = instruction.operands[1];
  const int64_t row = instruction.param(Param::row), col = instruction.param(Param::col);
  const bool is_left = dst.memory == Memory::L0A, is_nz = src.layout == Layout::NZ;
  const bool transposes = is_left != is_nz;
  const int64_t c0 = dst.block, square = std::max<int64_t>(c0, kFractalRows);
  const int64_t row_step = is_nz ? kFractalRows : c0, col_step = is_nz ? c0 : kFractalRows;
  if (transposes ? row % square || col % square : row % row_step || col % col_step) {
    core.fault("has a window at (", row, ", ", col, "), which is not on a fractal");
  }
  if (row + dst.rows > round_up(src.rows, row_step) ||
      col + dst.cols > round_up(src.cols, col_step)) {
    core.fault("has a window of ", dst.rows, " × ", dst.cols, " at (", row, ", ", col,
               ") in a source of ", src.rows, " × ", src.cols);
  }
  const int64_t first_line = is_left ? row : col, first_k = is_left ? col : row;
  const int64_t lines = round_up(is_left ? dst.rows : dst.cols, kFractalRows);
  const int64_t blocks = ceil_div(is_left ? dst.cols : dst.rows, c0);
  const int64_t line_pitch = is_left ? blocks * kFractalBytes : kFractalBytes;  // of 16 lines
  const int64_t block_pitch = is_left ? kFractalBytes : lines * kBlockBytes;
  const Rows source{core.data(src), src.pitch * kBlockBytes};
  if (!transposes) {
    std::byte* from = source.row(first_k / c0) + first_line * kBlockBytes;
    const int64_t together = is_left ? kFractalRows : lines;
    for (int64_t line = 0; line < lines; line += together) {
      core.simd.copy({core.data(dst) + line / kFractalRows * line_pitch, block_pitch},
                     {from + line * kBlockBytes, source.pitch}, blocks, together * kBlockBytes);
    }
    return;
  }
  const int64_t together = std::min<int64_t>(c0, kFractalRows);
  for (int64_t line = 0; line < (is_left ? dst.rows : dst.cols); line += together) {
    const int64_t at = first_line + line;
    std::byte* from = source.row(at / c0) + first_k * kBlockBytes + at % c0 * src.itemsize;
    std::byte* to =
        core.data(dst) + line / kFractalRows * line_pitch + line % kFractalRows * kBlockBytes;
    for (int64_t block = 0; block < blocks; ++block, from += c0 * kBlockBytes, to += block_pitch) {
      core.simd.transpose(src.itemsize, {to, kBlockBytes}, {from, kBlockBytes}, {c0, together});
    }
  }
}

void img2col(const Core& core, const Instruction& instruction) {
  using enum Param;
  const Operand &dst = instruction.operands[0], &src = instruction.operands[1];
  const auto get = [&](Param name) { return instruction.param(name); };
  for (Param name : {kernel_h, kernel_w, stride_h, stride_w, dilation_h, dilation_w}) {
    if (get(name) == 0) core.fault("has ", name_of(name), " = 0");
  }
  if (get(height) * get(width) != src.rows) {
    core.fault("has a map of ", get(height), " × ", get(width), " in a tile of ", src.rows,
               " pixels");
  }
  const auto outputs = [&](int64_t padded, Param kernel, Param dilation, Param stride) {
    const int64_t slack = padded - (get(kernel) - 1) * get(dilation) - 1;
    return slack < 0 ? 0 : slack / get(stride) + 1;
  };
  const int64_t out_h =
      outputs(get(height) + get(pad_top) + get(pad_bottom), kernel_h, dilation_h, stride_h);
  const int64_t out_w =
      outputs(get(width) + get(pad_left) + get(pad_right), kernel_w, dilation_w, stride_w);
  const int64_t depth = round_up(src.cols, src.block) * get(kernel_h) * get(kernel_w);
  if (get(col) % src.block) core.fault("starts at K = ", get(col), ", which is not on a block");
  if (get(row) + dst.rows > out_h * out_w || get(col) + dst.cols > depth) {
    core.fault("has a window of ", dst.rows, " × ", dst.cols, " at (", get(row), ", ", get(col),
               ") in a matrix of ", out_h * out_w, " × ", depth);
  }
  Patches patches{core.data(src),
                  get(height),
                  get(width),
                  get(kernel_h),
                  get(kernel_w),
                  get(dilation_h),
                  get(dilation_w),
                  get(col) / src.block,
                  ceil_div(dst.cols, dst.block),
                  0,
                  {},
                  {},
                  {}};
  core.simd.fill(src.itemsize, {patches.padding, 0}, core.scalar(), {1, src.block});
  int64_t y = get(row) / out_w, x = get(row) % out_w;
  for (int64_t first = 0; first < dst.rows; first += kFractalRows) {
    patches.pixels = std::min<int64_t>(kFractalRows, dst.rows - first);
    for (int pixel = 0; pixel < patches.pixels; ++pixel) {
      patches.top[pixel] = y * get(stride_h) - get(pad_top);
      patches.left[pixel] = x * get(stride_w) - get(pad_left);
      if (++x == out_w) x = 0, ++y;
    }
    core.simd.img2col(core.data(dst) + first * patches.blocks * kBlockBytes, patches);
  }
}

// A square of one-byte elements is 32 rows of 32. One of four-byte elements is two fractals side by
// side, each 16 rows of 8.
void load_fractals(const Core& core, const Instruction& instruction) {
  const Operand &dst = instruction.operands[0], &src = instruction.operands[1];
  const bool transposes = instruction.param(Param::transposes);
  const int64_t size = src.itemsize, side = std::max<int64_t>(src.block, kFractalRows);
  const int64_t fractals = transposes ? side * side * size / kFractalBytes : 1;
  if (!dst.code->is_strided || !src.code->is_strided ||
      src.cols * size != fractals * kFractalBytes) {
    core.fault("has rows that are not ", fractals, " fractals");
  }
  const auto element = [&](const Operand& tile, int64_t row, int64_t i, int64_t j) {
    return core.piece(tile, row, i / kFractalRows + j / tile.block) +
           i % kFractalRows * kBlockBytes + j % tile.block * size;
  };
  const int64_t step = std::min<int64_t>(src.block, kFractalRows);
  for (int64_t row = 0; row < src.rows; ++row) {
    if (!transposes) std::memcpy(core.piece(dst, row, 0), core.piece(src, row, 0), kFractalBytes);
    for (int64_t i = 0; transposes && i < side; i += step) {
      for (int64_t j = 0; j < side; j += step) {
        core.simd.transpose(size, {element(dst, row, j, i), kBlockBytes},
                            {element(src, row, i, j), kBlockBytes}, {step, step});
      }
    }
  }
}

}  // namespace

void run_mte1(const Core& core, const Instruction& instruction) {
  const Operand &dst = instruction.operands[0], &src = instruction.operands[1];
  if (instruction.opcode == Opcode::IMG2COL) {
    img2col(core, instruction);
  } else if (instruction.opcode == Opcode::FRACTALS_A || instruction.opcode == Opcode::FRACTALS_B) {
    load_fractals(core, instruction);
  } else if (instruction.opcode != Opcode::MOVE_BIAS) {
    extract(core, instruction);
  } else if (dst.dtype == src.dtype) {
    std::memcpy(core.data(dst), core.data(src), src.bytes());
  } else {
    core.simd.convert(dst.dtype, src.dtype, Rounding::RINT, core.rows(dst), core.rows(src),
                      core.region(src));
  }
}

}  // namespace ascend
