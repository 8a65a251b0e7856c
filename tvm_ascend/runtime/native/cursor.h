// The scalar unit of one core: walks a program and yields its instructions, resolved and checked.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernel.h"

namespace ascend {

// A tile, or a view of global memory, with all its sizes known.
//
// Element (r, c) of a tile lies this many elements after `address`, where B is `block`:
//   ND  r·pitch + c                          DN  c·pitch + r
//   NZ, NC1HWC0  (c/B·pitch + r)·B + c%B     ZN  (r/B·pitch + c)·B + r%B
//   ZZ  r/16·16·pitch + (c/B·16 + r%16)·B + c%B
struct Operand {
  Memory memory;
  Dtype dtype;
  Layout layout;
  int itemsize;
  int block;                // C0, or 16 for an accumulator
  std::int64_t address;     // in bytes, from the start of the memory or, in GM, of the tensor
  std::int64_t extent;      // the bytes from `address` to the end of the last element touched
  std::int64_t rows, cols;  // the valid region
  std::int64_t pitch;       // in elements; for a view, the stride of its last dimension but one
  std::int64_t shape[kMaxRank];  // of a view
  const OperandCode* code;       // has `owner`, `capacity`, and a view's `rank` and `strides`

  std::int64_t bytes() const { return rows * cols * itemsize; }
};

struct Instruction {
  const Op* op;  // its place in the program, with `spec`, `scalar` and `source`
  Opcode opcode;
  Operand operands[kMaxOperands];  // as many as op->operands
  std::int64_t params[kParamCount];

  const InstructionSpec& spec() const { return *op->spec; }
  std::int64_t param(Param name) const { return params[static_cast<int>(name)]; }
  template <typename Enum>
  Enum choice(Param name) const {
    return static_cast<Enum>(param(name));
  }
};

class Cursor {
 public:
  enum class Event {
    instruction,  // see instruction()
    read,         // see read() and read_source(); answer with supply()
    iteration,    // a loop's body is about to run; see iteration()
    end,
  };

  struct Iteration {
    int loop;  // the same number for every run of one loop in the text of the program
    std::int64_t index, extent;
  };

  // Without `reports_loops`, an `iteration` event comes only once in thousands of iterations, so
  // that the caller can be interrupted. The kernel must outlive the cursor.
  Cursor(const Kernel& kernel, int core, Kernel::Member member, bool reports_loops = false);

  // Before the first event, in place of Kernel::sizes.
  void give_sizes(std::span<const std::int64_t> sizes) {
    std::ranges::copy(sizes, registers_.begin() + kFirstSizeRegister);
  }

  // Runs to the next event. Throws KernelError if an operand breaks a rule of the table.
  Event next();

  const Instruction& instruction() const { return instruction_; }

  const Read& read() const { return program_->reads[last().a]; }
  const Operand& read_source() const { return instruction_.operands[0]; }
  void supply(std::int64_t value);  // throws Error if it is outside [low, high)

  Iteration iteration() const;
  void skip(std::int64_t iterations);  // at an `iteration` event; at least one must remain

  const Program& program() const { return *program_; }
  int core() const { return registers_[kCoreRegister]; }
  int subcore() const { return registers_[kSubcoreRegister]; }

  // Such as "Kernel add, vector core 3: TADD at elementwise.py:40".
  std::string where() const;
  [[noreturn]] void fault(const std::string& reason) const;  // KernelError: where(), then reason

 private:
  const ScalarOp& last() const { return program_->steps[step_ - 1]; }
  void resolve(const Op& op);
  void resolve_view(const OperandCode& code, Operand& view) const;
  void resolve_tile(const OperandCode& code, Operand& tile, bool whole) const;

  const Kernel* kernel_;
  const Program* program_;
  std::vector<std::int64_t> registers_;
  int step_ = 0;
  int report_period_, until_report_;
  Instruction instruction_{};
};

}  // namespace ascend
