// M: the cube, which multiplies L0A by L0B into L0C.
#include "core.h"

namespace ascend {

void run_cube(const Core& core, const Instruction& instruction) {
  const Operand* operands = instruction.operands;
  const Operand &dst = operands[0], &left = operands[1], &right = operands[2];
  core.simd.multiply({
      .dtype = left.dtype,
      .is_wide = core.overflow.is_wide,
      .m = dst.rows,
      .k = left.cols,
      .n = dst.cols,
      .left = core.data(left),
      .right = core.data(right),
      .sums = core.data(dst),
      .accumulates = instruction.opcode == Opcode::MATMUL_ACC,
      .bias = instruction.opcode == Opcode::MATMUL_BIAS ? core.data(operands[3]) : nullptr,
      .scratch = core.cube_scratch,
  });
}

}  // namespace ascend
