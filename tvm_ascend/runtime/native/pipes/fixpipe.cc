// FIX: drains L0C, with a cast or a scale and an optional ReLU on the way.
#include <algorithm>
#include <bit>
#include <cstring>

#include "core.h"

namespace ascend {
namespace {

using std::int64_t;

// Of one block of sums, whose first column is `col`.
void scale(const Core& core, const Instruction& instruction, Rows to, Rows from, int64_t col,
           Region region) {
  constexpr int64_t kRowsAtOnce = 64, kShiftBit = 36;
  const Dtype dtype = instruction.operands[0].dtype;
  // The loops read past what they are given, as they may within the cube's scratch.
  auto* scales = reinterpret_cast<float*>(core.cube_scratch);
  float* zero_points = scales + kFractalRows;
  for (int64_t lane = 0; lane < region.cols; ++lane) {
    std::uint64_t word = instruction.param(Param::scale);
    if (instruction.opcode != Opcode::QUANTIZE_ACC) {
      const std::byte* words = core.data(instruction.operands[2]);
      std::memcpy(&word, words + (col + lane) * sizeof(word), sizeof(word));
    }
    if (word >> kShiftBit & 1) core.fault("has a scale with a shift, which is not simulated");
    if (dtype == Dtype::int8 && !(word >> kSignedBit & 1)) {
      core.fault("has a scale for an unsigned result in column ", col + lane);
    }
    scales[lane] = std::bit_cast<float>(std::uint32_t(word) & ~0u << (23 - kScaleMantissaBits));
    zero_points[lane] = int64_t(word << (64 - 9 - kZeroPointBit)) >> (64 - 9);
  }
  const auto row_of = [](float* row) { return Rows{reinterpret_cast<std::byte*>(row), 0}; };
  const Rows work{row_of(zero_points + kFractalRows).data, kFractalRows * sizeof(float)};
  const Simd& simd = core.simd;
  const bool relu = instruction.param(Param::relu);
  for (int64_t row = 0; row < region.rows; row += kRowsAtOnce) {
    using enum Dtype;
    const Region part{std::min(kRowsAtOnce, region.rows - row), region.cols};
    const Rows result{to.row(row), to.pitch};
    const bool is_float = instruction.operands[1].dtype == float32;
    const Rows sums{from.row(row), from.pitch};
    if (!is_float) simd.convert(float32, int32, Rounding::RINT, work, sums, part);
    simd.combine(Binary::mul, float32, work, is_float ? sums : work, row_of(scales), false, part);
    if (dtype == float16) {
      simd.drain(float16, relu, result, work, {part.rows, part.cols, region.overflow});
      continue;
    }
    if (relu) simd.map(Unary::relu, float32, work, work, part);
    simd.convert(float32, float32, Rounding::RINT, work, work, part);
    simd.combine(Binary::add, float32, work, work, row_of(zero_points), false, part);
    simd.convert(int8, float32, Rounding::RINT, result, work, part);
  }
}

}  // namespace

void run_fixpipe(const Core& core, const Instruction& instruction) {
  const Operand &dst = instruction.operands[0], &src = instruction.operands[1];
  if (instruction.opcode == Opcode::MOVE_SCALES) {
    std::memcpy(core.data(dst), core.data(src), src.bytes());
    return;
  }
  const bool is_scaled =
      instruction.spec().operands.size() > 2 || instruction.opcode == Opcode::QUANTIZE_ACC;
  // Columns that lie side by side in `to`, a block of the accumulator at a time.
  const auto drain = [&](Rows to, int64_t row, int64_t first_col, int64_t rows, int64_t cols) {
    for (int64_t col = first_col; col < first_col + cols; col += kFractalRows) {
      const int64_t first =
          (col / kFractalRows * src.pitch + row) * kFractalRows + col % kFractalRows;
      const Rows from{core.data(src) + first * src.itemsize, kFractalRows * src.itemsize};
      const Rows part{to.data + (col - first_col) * dst.itemsize, to.pitch};
      const Region region{rows, std::min<int64_t>(kFractalRows, first_col + cols - col),
                          core.overflow};
      if (is_scaled) {
        scale(core, instruction, part, from, col, region);
      } else {
        core.simd.drain(dst.dtype, instruction.param(Param::relu), part, from, region);
      }
    }
  };

  if (dst.layout == Layout::NZ) {
    for (int64_t col = 0; col < src.cols; col += dst.block) {
      const Rows to{core.data(dst) + col * dst.pitch * dst.itemsize, dst.block * dst.itemsize};
      drain(to, 0, col, src.rows, std::min<int64_t>(dst.block, src.cols - col));
    }
  } else if (dst.layout == Layout::NC1HWC0) {
    // A run goes through the pixels of one block of channels, and maybe on into the next.
    core.for_each_run(dst, [&](Rows to, int64_t first, int64_t count) {
      for (int64_t done = 0; done < count; done += src.rows) {
        const int64_t block = (first + done) / src.rows, pixel = (first + done) % src.rows;
        drain({to.row(done), to.pitch}, pixel, block * dst.block, std::min(count, src.rows),
              dst.block);
      }
    });
  } else {
    core.for_each_run(dst, [&](Rows to, int64_t first, int64_t count) {
      for (int64_t row = 0; row < count; row += kFractalRows) {
        const int64_t rows = std::min<int64_t>(kFractalRows, count - row);
        drain({to.row(row), to.pitch}, first + row, 0, rows, src.cols);
      }
    });
  }
}

}  // namespace ascend
