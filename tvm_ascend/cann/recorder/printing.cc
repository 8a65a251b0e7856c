// printf and DumpTensor. What is known is formatted now, and the rest when the simulator runs.
#include <cstdio>

#include "sync.h"

namespace tvm_ascend::kernel {
namespace {

template <class T>
std::string Formatted(const std::string& format, T value) {
  std::string text(std::max(std::snprintf(nullptr, 0, format.c_str(), value), 0), '\0');
  std::snprintf(text.data(), text.size() + 1, format.c_str(), value);
  return text;
}

// `head` is the per cent sign with its flags, width and precision.
std::string Formatted(const std::string& head, bool is_long, char letter, const Printed& value) {
  const auto is_among = [&](std::string_view letters) {
    return letters.find(letter) != letters.npos;
  };
  if (letter == 's' && value.kind == Printed::text)
    return Formatted(head + letter, value.characters);
  if (is_among("feEgG") && value.kind == Printed::real)
    return Formatted(head + letter, value.value);
  if (!is_among("diuxXpc") || value.kind != Printed::integer) {
    Fail("%", std::string(1, letter), " does not suit its argument");
  }
  if (letter == 'c') return Formatted(head + letter, int(value.number));
  const long long number = is_long || is_among("dip") ? value.number : uint32_t(value.number);
  return Formatted(letter == 'p' ? "0x%llx" : head + "ll" + letter, number);
}

// Gives the text behind the last unknown value, and calls `unknown(text, scalar)` for each.
std::string Expand(std::string_view format, std::span<const Printed> arguments, auto unknown) {
  std::string text;
  for (std::size_t at; (at = format.find('%')) != format.npos;) {
    const std::size_t size = format.find_first_not_of("-+ #.0123456789", at + 1);
    const std::size_t last = format.find_first_not_of("hlz", size);
    if (last == format.npos) Fail("the format ends within a conversion");
    text += format.substr(0, at);
    if (format[last] == '%') {
      text += '%';
    } else if (arguments.empty()) {
      Fail("the format has more conversions than there are arguments");
    } else {
      const Printed& value = std::exchange(arguments, arguments.subspan(1)).front();
      if (value.kind == Printed::unknown) {
        unknown(text, value.scalar);
      } else {
        text +=
            Formatted(std::string(format.substr(at, size - at)), last > size, format[last], value);
      }
    }
    format.remove_prefix(last + 1);
  }
  return text += format;
}

}  // namespace

// Any other address is the host's, and would differ from one compilation to the next.
int64_t ShownAddress(const volatile void* pointer) {
  const auto address = reinterpret_cast<int64_t>(pointer);
  return TensorAt(address) ? address : 0;
}

void Print(const char* format, const Printed* arguments, int count) {
  const std::string rest =
      Expand(format, {arguments, arguments + count}, [](std::string& text, Scalar value) {
        Emit({.opcode = Opcode::PRINT_REGISTER,
              .params = {{Param::reg, value.reg}, {Param::dtype, int(value.type)}},
              .text = std::exchange(text, {})});
      });
  if (!rest.empty()) Emit({.opcode = Opcode::PRINT, .text = rest});
}

void FailAssertion(const char* condition, const char* format, const Printed* arguments, int count) {
  std::string text = Expand(format, {arguments, arguments + count},
                            [](std::string& text, Scalar) { text += '?'; });
  text.erase(text.find_last_not_of(".\n") + 1);
  Fail(condition, " does not hold", text.empty() ? "" : ": ", text);
}

void Dump(Place place, int64_t label, int64_t count) {
  const Memory memory = MemoryOf(place);
  if (count == 0 ||
      (memory != Memory::GM && !Runs(memory == Memory::UB ? Cores::vector : Cores::cube)))
    return;
  if (memory != Memory::GM && memory != Memory::UB)
    Fail("a tensor in ", NameOf(memory), " cannot be shown");
  const Operand row = memory == Memory::GM ? View(place, 1, count, 0) : Row(place, count);
  const int64_t address = memory == Memory::GM ? row.offset * SizeOf(row.type) : row.span.begin;
  Emit({.opcode = memory == Memory::GM ? Opcode::DUMP_GM : Opcode::DUMP_UB,
        .operands = {row},
        .text = concat("DumpTensor: desc=", label, ", addr=", Formatted("%lx", address),
                       ", data_type=", NameOf(place.type), ", position=", NameOf(memory),
                       ", dump_size=", count, "\n")});
}

}  // namespace tvm_ascend::kernel
