// Tensors' values in the scalar unit's registers.
#include <cstring>

#include "sync.h"

namespace tvm_ascend::kernel {
namespace {

// The last two hold constants for the length of one instruction.
constexpr int kRegisters = ascend::kScalarRegisters - 2;

struct Register {
  int holders = 0;
  Caller reader;  // where its value, or one that it was made of, was read
};

struct State {
  Register registers[kRegisters];
};

PerBlock<State> state;

int Allocate(const Caller& reader) {
  for (int reg = 0; reg < kRegisters; ++reg) {
    if (!IsHeld(reg)) return state->registers[reg].reader = reader, reg;
  }
  FailAt(reader, concat("more than ", kRegisters, " values of tensors are held at once"));
}

int InRegister(Scalar value, int spare) {
  if (value.reg >= 0) return value.reg;
  Emit({Opcode::SET_REGISTER,
        {},
        {{Param::reg, kRegisters + spare},
         {Param::low, uint32_t(value.bits)},
         {Param::high, value.bits >> 32}}});
  return kRegisters + spare;
}

// Of tiling data, or of a constant input with ValueDepend.
const char* KnownBytes(Place place) {
  if (MemoryOf(place) != Memory::GM) return nullptr;
  const auto within = [&](const std::string& bytes, int64_t address) {
    const int64_t at = place.at - address;
    return at >= 0 && at + SizeOf(place.type) <= std::ssize(bytes) ? bytes.data() + at : nullptr;
  };
  if (const GlobalTensor* tensor = TensorAt(place.at))
    return within(tensor->value, tensor->address);
  for (const Value& argument : launch.arguments) {
    if (const char* found = within(argument.text, reinterpret_cast<int64_t>(argument.text.data())))
      return found;
  }
  return nullptr;
}

std::optional<Operand> Element(Place place) {
  if (MemoryOf(place) == Memory::GM) return View(place, 1, 1, 0);
  if (MemoryOf(place) != Memory::UB)
    Fail("the scalar unit does not reach ", NameOf(MemoryOf(place)));
  return Runs(Cores::vector) ? std::optional(Row(place, 1)) : std::nullopt;
}

}  // namespace

void NeedValues() { Answer(List("values")); }
bool IsSecondRecording() { return launch.is_second_recording; }
bool IsHeld(int reg) { return reg < kRegisters && state->registers[reg].holders > 0; }
void Hold(int reg, int change) {
  if (reg >= 0) state->registers[reg].holders += change;
}

Scalar GetValue(Place place) {
  Scalar value{place.type};
  if (const char* bytes = KnownBytes(place)) {
    std::memcpy(&value.bits, bytes, SizeOf(place.type));
  } else if (const std::optional<Operand> element = Element(place)) {
    value.reg = Allocate(caller);
    Emit({element->memory == Memory::GM ? Opcode::GET_GM : Opcode::GET_UB,
          {*element},
          {{Param::reg, value.reg}}});
  }
  return value;
}

void SetValue(Place place, Scalar value) {
  if (const std::optional<Operand> element = Element(place)) {
    Emit({element->memory == Memory::GM ? Opcode::PUT_GM : Opcode::PUT_UB,
          {*element},
          {{Param::reg, InRegister(value, 0)}}});
  }
}

Scalar Compute(Function function, Type result, Scalar first, Scalar second) {
  if (function == Function::convert && result == first.type) return first;
  const bool is_binary = function < Function::sqrt;
  const Scalar value{result, 0, Allocate(state->registers[std::max(first.reg, second.reg)].reader)};
  const int a = InRegister(first, 0), b = is_binary ? InRegister(second, 1) : a;
  Emit({Opcode::COMPUTE,
        {},
        {{Param::function, int(function)},
         {Param::reg, value.reg},
         {Param::first, a},
         {Param::second, b},
         {Param::dtype, int(result)},
         {Param::source_dtype, int(first.type)}}});
  return value;
}

void RefuseValue(int reg, const char* use) {
  FailAt(state->registers[reg].reader,
         concat("the value that it reads ", use,
                ", and is not known when compiling. No branch, "
                "index or size can depend on it. An integer that is only stored or computed with "
                "can be kept in an `auto` variable"));
}

}  // namespace tvm_ascend::kernel
