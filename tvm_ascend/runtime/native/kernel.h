// A loaded kernel. Each program is flat code for the scalar unit, over a file of integer registers.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "isa.h"
#include "soc.h"

namespace ascend {

inline constexpr int kImageVersion = 4;

using Register = std::int32_t;
inline constexpr Register kCoreRegister = 0, kSubcoreRegister = 1, kFirstSizeRegister = 2;

enum class Role : std::uint8_t { input, output, workspace };

struct Tensor {
  std::string name;
  Role role;
  std::int64_t bytes;
  bool has_gaps = false;  // other tensors lie between its images
  bool bypasses_l2 = false;
  std::vector<std::byte> fill;  // if there are any, a launch first repeats them all over it
};

struct Buffer {
  std::string name;
  Memory memory;
  std::int64_t address, slot_bytes, slots;
};

// An operand whose offset and sizes are still registers.
struct OperandCode {
  Memory memory;
  Dtype dtype;
  Layout layout;
  int owner;  // the number of a view's tensor, or of a tile's buffer
  int rank;   // 2 for a tile
  Register offset, slot;
  Register shape[kMaxRank];  // a tile's valid rows and columns
  // Of a view, in elements. Of a strided tile, the bytes between its rows and between their pieces.
  std::int64_t strides[kMaxRank];
  std::int64_t capacity[2];
  bool is_strided;

  bool has_scattered_rows() const { return is_strided && strides[1] != piece_bytes(memory); }
};

// One instruction in the text of a program.
struct Op {
  // Two valid sizes, each numbered 2 × operand + side, that the table wants equal.
  struct Tie {
    std::uint8_t first, second;
  };

  const InstructionSpec* spec;
  std::vector<OperandCode> operands;
  std::vector<Register> params;  // in the order of spec->params
  std::vector<Tie> ties;
  std::uint32_t scalar;  // the bits of the immediate
  std::string source;
  std::optional<int> scalar_register = {};                  // which takes the immediate's place
  std::optional<std::bitset<kRepeatBytes / 2>> lanes = {};  // the only columns that take part
  std::string text = {};
};

// A load of one integer into the scalar unit.
struct Read {
  OperandCode from;
  std::int64_t low, high;
  std::string what;
};

struct ScalarOp {
  // clang-format off
  enum Kind : std::uint8_t {
    add, sub, mul, div, mod, min, max, lt, le, gt, ge, eq, ne, both, either,  // out = a ∘ b
    select,   // out = a ? b : c
    unless,   // if not a, go to step c
    loop,     // out = 0; if a ≤ 0, go to step c
    repeat,   // if ++out < a, go to step c
    acquire,  // register a must be a slot of buffer b
    issue,    // ops[a]
    read,     // out = reads[a]
    stop,
  };
  // clang-format on
  Kind kind;
  std::int32_t out = 0, a = 0, b = 0, c = 0;
};

struct Program {
  std::string unit;  // "cube", "vector", or "core" on a chip with coupled cores
  std::vector<ScalarOp> steps;
  std::vector<Op> ops;
  std::vector<Read> reads;
  std::vector<std::int64_t> registers;  // at the start: constants have their values
};

struct Kernel {
  // One scalar unit among those that a core number stands for.
  struct Member {
    int program, subcore;
  };

  std::string name;
  int cores;
  std::vector<Tensor> tensors;      // inputs, outputs, workspaces
  std::vector<std::int64_t> sizes;  // the largest that a launch may give it
  std::vector<Buffer> buffers;
  std::vector<Program> programs;
  std::vector<Member> group;  // one member, or a cube core followed by its vector cores
  bool is_recorded;           // from Ascend C

  bool has(Opcode opcode) const;
};

// Reads the JSON of codegen/image.py. Throws Error if it is damaged or newer than kImageVersion,
// and KernelError if it does not fit `soc`.
Kernel load_kernel(std::string_view image, const Soc& soc);

}  // namespace ascend
