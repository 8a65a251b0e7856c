// S: what the scalar unit does with tensors' values, and the kernel's own printing.
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "core.h"
#include "rounding.h"

namespace ascend {
namespace {

using std::uint64_t;

bool is_integer(Dtype dtype) { return name_of(dtype).find("int") != std::string_view::npos; }

std::byte* bytes_of(uint64_t& value) { return reinterpret_cast<std::byte*>(&value); }

// As C++ converts, except that a float beyond an integer's range saturates.
uint64_t converted(const Core& core, Dtype to, Dtype from, uint64_t bits) {
  const long double value = value_of(from, bytes_of(bits), core.overflow.is_wide);
  uint64_t result = 0;
  if (!is_integer(to)) {
    core.store_float(to, bytes_of(result), value);
  } else if (is_integer(from)) {
    result = value < 0 ? uint64_t(std::int64_t(value)) : uint64_t(value);
  } else {
    convert_elements(to, from, Rounding::TRUNC, {bytes_of(result), 0}, {bytes_of(bits), 0},
                     {1, 1, core.overflow});
  }
  return result;
}

float computed(Function function, float a, float b) {
  // clang-format off
  switch (function) {
    case Function::ADD: return a + b;
    case Function::SUB: return a - b;
    case Function::MUL: return a * b;
    case Function::DIV: return a / b;
    case Function::MAX: return a < b ? b : a;
    case Function::MIN: return b < a ? b : a;
    case Function::SQRT: return std::sqrt(a);
    case Function::ABS: return std::abs(a);
    default: return -a;
  }
  // clang-format on
}

uint64_t compute(const Core& core, const Instruction& instruction) {
  const auto function = instruction.choice<Function>(Param::function);
  const uint64_t first = core.registers[instruction.param(Param::first)];
  const uint64_t second = core.registers[instruction.param(Param::second)];
  if (function == Function::CONVERT) {
    return converted(core, instruction.choice<Dtype>(Param::dtype),
                     instruction.choice<Dtype>(Param::source_dtype), first);
  }
  if (is_integer(instruction.choice<Dtype>(Param::dtype))) {
    return function == Function::MUL   ? first * second
           : function == Function::SUB ? first - second
                                       : first + second;
  }
  const auto real = [](std::uint32_t bits) { return std::bit_cast<float>(bits); };
  return std::bit_cast<std::uint32_t>(computed(function, real(first), real(second)));
}

std::string text_of(Dtype dtype, const std::byte* element) {
  const long double value = value_of(dtype, element);
  char text[64];
  std::snprintf(text, sizeof(text), is_integer(dtype) ? "%.0Lf" : "%Lf", value);
  return text;
}

// A launch that is repeated with the wide float16 has printed already.
void print(const Core& core, const Instruction& instruction, const std::string& more) {
  if (core.overflow.is_wide) return;
  const std::string text = instruction.op->text + more;
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace

void run_scalar(const Core& core, const Instruction& instruction) {
  using enum Opcode;
  const Operand& operand = instruction.operands[0];
  uint64_t& value = core.registers[instruction.param(Param::reg)];
  switch (instruction.opcode) {
    case GET_UB:
    case GET_GM:
      std::memcpy(&(value = 0), core.data(operand), operand.itemsize);
      return;
    case PUT_UB:
    case PUT_GM:
      std::memcpy(core.data(operand), &value, operand.itemsize);
      return;
    case SET_REGISTER:
      value = uint64_t(instruction.param(Param::high)) << 32 | instruction.param(Param::low);
      return;
    case COMPUTE:
      value = compute(core, instruction);
      return;
    case PRINT:
      return print(core, instruction, "");
    case PRINT_REGISTER:
      return print(core, instruction,
                   text_of(instruction.choice<Dtype>(Param::dtype), bytes_of(value)));
    case DUMP_UB:
    case DUMP_GM: {
      std::string list;
      for (std::int64_t col = 0; col < operand.cols; ++col) {
        list += concat(col ? ", " : "",
                       text_of(operand.dtype, core.data(operand) + col * operand.itemsize));
      }
      return print(core, instruction, concat("[", list, "]\n"));
    }
    default:  // Running in program order keeps every order that flags and barriers ask for.
      return;
  }
}

}  // namespace ascend
