// FIX: drains L0C, with a cast and an optional ReLU on the way.
#include <algorithm>

#include "core.h"

namespace ascend {

void run_fixpipe(const Core& core, const Instruction& instruction) {
  using std::int64_t;
  const Operand &dst = instruction.operands[0], &src = instruction.operands[1];
  // The columns lie within one block of the accumulator.
  const auto drain = [&](Rows to, int64_t row, int64_t col, int64_t rows, int64_t cols) {
    const int64_t first =
        (col / kFractalRows * src.pitch + row) * kFractalRows + col % kFractalRows;
    const Rows from{core.data(src) + first * src.itemsize, kFractalRows * src.itemsize};
    core.simd.drain(dst.dtype, instruction.param(Param::relu), to, from,
                    {rows, cols, core.overflow});
  };
  const auto width = [&](int64_t col) { return std::min<int64_t>(kFractalRows, src.cols - col); };

  if (dst.layout == Layout::NZ) {
    for (int64_t col = 0; col < src.cols; col += kFractalRows) {
      const Rows to{core.data(dst) + col * dst.pitch * dst.itemsize, kFractalRows * dst.itemsize};
      drain(to, 0, col, src.rows, width(col));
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
        for (int64_t col = 0; col < src.cols; col += kFractalRows) {
          drain({to.row(row) + col * dst.itemsize, to.pitch}, first + row, col, rows, width(col));
        }
      }
    });
  }
}

}  // namespace ascend
