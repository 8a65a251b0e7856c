// The calls of the vector unit that work lane by lane.
#include "repeats.h"

namespace tvm_ascend::kernel {
namespace {

struct Registers {
  std::optional<Scalar> cast_scale;
  bool has_comparison = false;
};

PerBlock<Registers> registers;

bool IsReal(Type type) {
  return type == Type::float16 || type == Type::bfloat16 || type == Type::float32;
}

// These wait for their second source, so that they can gather all repeats in one.
bool Accumulates(const Instruction& instruction) {
  using enum Opcode;
  constexpr Opcode kWaiting[] = {ADD, SUB, MUL, MAX, MIN, ADD_RELU, SUB_RELU};
  const auto& operands = instruction.operands;
  return std::ranges::count(kWaiting, instruction.opcode) && operands[0].type != Type::int16 &&
         (operands[0].sides[0] == 0 || operands[2].sides[0] == 0);
}

// Within a repeat the chip reads before it writes. So does the simulator, under a mask of lanes.
void EmitInOrder(Instruction instruction, const Repeats& part) {
  const Operand& target = instruction.operands[0];
  instruction.lanes = part.lanes;
  for (int i = 1; i < std::ssize(instruction.operands); ++i) {
    const Operand& source = instruction.operands[i];
    if (!Overlap(target, source)) continue;
    const bool is_packed = target.cols != source.cols;
    if (i != 2 || !Accumulates(instruction)) {
      RequireIndependentRepeats(target, source, is_packed ? std::nullopt : part.lanes);
    }
    if (target.span.begin <= source.span.begin && target.span.end <= source.span.end) continue;
    if (part.cols > part.width || is_packed) {
      Fail("the target overlaps elements of a source that it has not yet read");
    }
    if (!part.lanes) instruction.lanes = ~(~Lanes() << part.cols);
  }
  Emit(instruction);
}

void EmitLanewise(Instruction instruction, Extent extent, std::span<const Strided> operands) {
  for (const Repeats& part : Resolve(extent, LanesFor(operands), IsDense(operands))) {
    instruction.operands = {part.Target(operands[0])};
    for (const Strided& source : operands.subspan(1))
      instruction.operands.push_back(part.Source(source));
    EmitInOrder(instruction, part);
  }
}

// The chip has a register for it. Here it lies in the last block of UB.
Place Comparison() {
  const int64_t address = launch.chip.Capacity(Memory::UB) - kBlockBytes;
  if (BytesInUse(Memory::UB) > address) {
    Fail("the register of comparisons is supported only with the last 32 bytes of UB unused");
  }
  return OwnBuffer(Memory::UB, address, kBlockBytes, "CMPMASK", Type::uint8);
}

Place FilledComparison() {
  if (!registers->has_comparison) {
    Fail(
        "the register of comparisons is not set. Compare or SetCmpMask sets it, and a Select with "
        "a mask or a count overwrites it");
  }
  return Comparison();
}

void MoveComparison(Place target, Place source) {
  for (const Place place : {target, source}) RequireAligned(place, kBlockBytes / 2, "the tensor");
  Emit({Opcode::COPY, {Row(As(Type::uint16, target), 8), Row(As(Type::uint16, source), 8)}});
}

Operand BitsFor(const Repeats& part, Place bits, bool is_reused) {
  RequireAligned(bits, kBlockBytes, "the tensor of bits");
  const int64_t pitch = is_reused ? 0 : part.width / 8;
  return Rows(Shifted(As(Type::uint8, bits), part.first * pitch), part.rows, ceil_div(part.cols, 8),
              pitch);
}

void EmitChoice(Extent extent, Strided target, Place bits, bool reuses_bits, Strided source,
                Strided other, Scalar scalar) {
  const bool has_scalar = other.place.buffer == Place::kNowhere;
  const Strided operands[] = {target, source, has_scalar ? source : other};
  for (const Repeats& part :
       Resolve(extent, LanesFor(operands), IsDense(operands) && !reuses_bits)) {
    Instruction instruction{
        has_scalar ? Opcode::CHOOSES : Opcode::CHOOSE,
        {part.Target(target), BitsFor(part, bits, reuses_bits), part.Source(source)},
        {},
        scalar};
    if (!has_scalar) instruction.operands.push_back(part.Source(other));
    EmitInOrder(instruction, part);
  }
}

}  // namespace

void Lanewise(const char* opcode, Extent extent, const Strided* operands, int count, Scalar scalar,
              Setting first, Setting second) {
  if (!Runs(Cores::vector)) return;
  Instruction instruction{Named<Opcode>(opcode), {}, {}, scalar};
  for (const Setting& setting : {first, second}) {
    if (setting.name) instruction.params.emplace_back(Named<Param>(setting.name), setting.value);
  }
  std::vector<Strided> all(operands, operands + count);
  if (instruction.opcode == Opcode::AXPY && all[0].place.type != all[1].place.type) {
    instruction.opcode = Opcode::AXPY_WIDE;
  }
  // Given 32-bit integers, the vendor's And and Or count their halves.
  const bool is_logic = instruction.opcode == Opcode::AND || instruction.opcode == Opcode::OR;
  for (Strided& operand : all) {
    Type& type = operand.place.type;
    if (is_logic && extent.kind == Extent::counted && (type == Type::int32 || type == Type::uint32))
      type = Type::uint16;
  }
  EmitLanewise(instruction, extent, all);
}

void Shift(const char* opcode, Extent extent, Strided target, Strided source, int64_t bits,
           bool rounds) {
  if (const int width = BitsOf(source.place.type); bits < 0 || bits > width) {
    Fail("it shifts by ", bits, " bits, and may shift by 0 to ", width);
  }
  const Strided operands[] = {target, source};
  Lanewise(opcode, extent, operands, 2, {}, {"bits", bits}, {"rounds", rounds});
}

void SetCastScale(Scalar scale) {
  Hold(scale.reg, 1);
  if (const auto old = std::exchange(registers->cast_scale, scale)) Hold(old->reg, -1);
}

// Unlike the other calls, this one takes a count for each of its repeats.
void CopyLanes(Extent extent, Strided target, Strided source) {
  if (!Runs(Cores::vector)) return;
  Strided operands[] = {target, source};
  if (!MaskCounts()) return EmitLanewise({Opcode::COPY}, extent, operands);
  for (int64_t repeat = 0; repeat < extent.repeats; ++repeat) {
    for (int i = 0; const Strided& given : {target, source}) {
      operands[i++] = {Shifted(given.place, repeat * given.repeat_stride * kBlockBytes),
                       given.block_stride, given.block_stride * kRepeatBytes / kBlockBytes};
    }
    EmitLanewise({Opcode::COPY}, extent, operands);
  }
}

// For a mode that does not suit the types, the vendor's call does nothing at all.
void Convert(Extent extent, Strided target, Strided source, const char* rounding) {
  if (!Runs(Cores::vector)) return;
  const Type to = target.place.type, from = source.place.type;
  const Strided operands[] = {target, source};
  if (from == Type::int32 && to == Type::float16) {
    if (!registers->cast_scale) Fail("from int32 to float16 it needs the scale of SetDeqScale");
    return EmitLanewise({Opcode::DEQUANTIZE, {}, {}, *registers->cast_scale}, extent, operands);
  }
  const auto mode = Named<ascend::Rounding>(rounding ? rounding : "RINT");
  if (to == Type::int4 && mode == ascend::Rounding::ODD) Fail("to int4 the chip has no CAST_ODD");
  const bool never_rounds =
      IsReal(from) <= IsReal(to) && (BitsOf(to) > BitsOf(from) || !IsReal(to));
  const bool needs_mode =
      IsReal(from) ? to != Type::float16 && BitsOf(to) >= 16 : from == Type::int64;
  if (never_rounds ? rounding != nullptr : needs_mode && !rounding) {
    Fail("from ", NameOf(from), " to ", NameOf(to), " the chip ",
         rounding ? "takes only CAST_NONE" : "does not take CAST_NONE. Name a rounding");
  }
  const Opcode opcode = to == Type::int4     ? Opcode::TO_INT4
                        : from == Type::int4 ? Opcode::FROM_INT4
                                             : Opcode::CVT;
  EmitLanewise({opcode, {}, {{Param::rounding, int(mode)}}}, extent, operands);
}

// Into a tensor, the chip compares whole repeats whatever the mask.
void Compare(Extent extent, Place target, Strided source, Strided other, Scalar scalar,
             const char* mode) {
  if (!Runs(Cores::vector)) return;
  const bool has_scalar = other.place.buffer == Place::kNowhere;
  const bool is_kept = target.buffer == Place::kNowhere;
  const int64_t width = LanesFor({&source, 1});
  if (extent.kind == Extent::counted && extent.low % width) {
    Fail("the count is misaligned: ", extent.low, " elements of ", NameOf(source.place.type),
         " are no multiple of 256 bytes, and the chip would leave out the rest");
  }
  const Repeats whole = extent.kind == Extent::counted ? Repeats{width, 0, 1, int64_t(extent.low)}
                                                       : Repeats{width, 0, extent.repeats, width};
  if (whole.cols < 0) Fail("the count is ", whole.cols);
  if (is_kept && MaskCounts()) Fail("into the register it is supported only after SetMaskNorm");
  const auto parts =
      is_kept ? Resolve(extent, width, true) : std::vector(whole.rows * whole.cols > 0, whole);
  registers->has_comparison |= is_kept;
  for (const Repeats& part : parts) {
    Instruction instruction{
        has_scalar ? Opcode::CMPS : Opcode::CMP,
        {BitsFor(part, is_kept ? Comparison() : target, false), part.Source(source)},
        {{Param::mode, int(Named<ascend::Comparison>(mode))}},
        scalar};
    if (!has_scalar) instruction.operands.push_back(part.Source(other));
    for (const Operand& each : std::span(instruction.operands).subspan(1)) {
      const Operand& bits = instruction.operands[0];
      if (Overlap(bits, each) && bits.span.begin > each.span.begin)
        Fail("the target overlaps elements of a source that it has not yet read");
    }
    Emit(instruction);
  }
}

void Choose(Extent extent, Strided target, Place bits, bool reuses_bits, Strided source,
            Strided other, Scalar scalar) {
  if (!Runs(Cores::vector)) return;
  const int64_t room = launch.chip.Capacity(Memory::UB) - launch.chip.ub_reserved_bytes;
  if (!reuses_bits && BytesInUse(Memory::UB) > room) {
    Fail("it overflows UB: this mode needs the last ", launch.chip.ub_reserved_bytes,
         " bytes, and the kernel's buffers end at byte ", BytesInUse(Memory::UB));
  }
  registers->has_comparison = false;
  EmitChoice(extent, target, bits, reuses_bits, source, other, scalar);
}

void ChooseByRegister(int64_t repeats, Strided target, Place bits, Strided source, Strided other) {
  if (!Runs(Cores::vector)) return;
  const Extent extent{Extent::mask_as_set, 0, 0, repeats};
  const Place kept = FilledComparison();
  if (bits.buffer == Place::kNowhere)
    return EmitChoice(extent, target, kept, true, source, other, {});
  EmitChoice(extent, target, bits, false, source, {}, GetValue(As(target.place.type, kept)));
}

void GetComparison(Place target) {
  if (Runs(Cores::vector)) MoveComparison(target, FilledComparison());
}

void SetComparison(Place source) {
  if (!Runs(Cores::vector)) return;
  MoveComparison(Comparison(), source);
  registers->has_comparison = true;
}

}  // namespace tvm_ascend::kernel
