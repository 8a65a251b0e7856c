// The instruction set. The enumerations (Opcode, Param, Dtype, Pipe, Unit, Memory, Layout,
// and the choices of parameters) and the table are generated, with the spellings of platform/isa.py
// and platform/intrinsics.py.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace ascend {

// No size, stride or offset is larger, so that sums of a few of them cannot overflow.
inline constexpr std::int64_t kLargest = std::int64_t{1} << 48;

#define TVM_ASCEND_ISA_PART 1
#include "isa_tables.h"
#undef TVM_ASCEND_ISA_PART

struct OperandSpec {
  std::string_view name;
  bool reads, writes, scratch;  // scratch counts as written
  Memory memory;
  unsigned layouts;  // a bit for each Layout
  char shape[2];     // the letters of the valid rows and columns
  std::int64_t maxima[2];
};

struct ParamSpec {
  Param param;
  std::int64_t maximum;
};

struct InstructionSpec {
  Opcode opcode;
  std::string_view mnemonic;
  Pipe pipe;
  std::span<const OperandSpec> operands;
  std::span<const ParamSpec> params;
  std::span<const std::uint64_t> dtypes;  // a byte for each operand other than scratch, low first
  bool takes_scalar;
};

#define TVM_ASCEND_ISA_PART 2
#include "isa_tables.h"
#undef TVM_ASCEND_ISA_PART

template <typename Enum>
constexpr std::string_view name_of(Enum value) {
  return names(value)[static_cast<int>(value)];
}

constexpr const InstructionSpec& spec_of(Opcode opcode) {
  return kInstructions[static_cast<int>(opcode)];
}
constexpr int itemsize(Dtype dtype) { return kItemsizes[static_cast<int>(dtype)]; }
constexpr int alignment(Memory memory) { return kAlignments[static_cast<int>(memory)]; }

// The rows of a strided tile lie in pieces of this size: blocks in UB, and fractals elsewhere.
constexpr int piece_bytes(Memory memory) {
  return memory == Memory::UB ? kBlockBytes : kFractalRows * kBlockBytes;
}

constexpr std::int64_t ceil_div(std::int64_t size, std::int64_t step) {
  return (size + step - 1) / step;
}
constexpr std::int64_t round_up(std::int64_t size, std::int64_t step) {
  return ceil_div(size, step) * step;
}

}  // namespace ascend
