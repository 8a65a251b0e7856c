// The calls of the vector unit.
#include "repeats.h"

namespace tvm_ascend::kernel {
namespace {

constexpr const char *kTarget = "the target", *kSource = "a source";

bool IsReal(Type type) {
  return type == Type::float16 || type == Type::bfloat16 || type == Type::float32;
}

// Within a repeat the chip reads before it writes. From one to the next the order is undefined.
void GuardOverlap(Instruction& instruction, const Repeats& part) {
  const Span to = instruction.operands[0].span;
  for (const Operand& source : std::span(instruction.operands).subspan(1)) {
    const Span from = source.span;
    const bool overtakes =
        to.begin < from.end && from.begin < to.end && (to.begin > from.begin || to.end > from.end);
    if (!overtakes) continue;
    if (part.cols > part.width)
      Fail("the target overlaps elements of a source that it has not yet read");
    const bool is_packed = instruction.operands[0].cols != source.cols;
    if (!part.lanes && !is_packed) instruction.lanes = ~(~Lanes() << part.cols);
  }
}

void EmitLanewise(Instruction instruction, Extent extent, std::span<const Strided> operands) {
  for (const Repeats& part : Resolve(extent, LanesFor(operands), IsDense(operands))) {
    instruction.operands.clear();
    for (const Strided& operand : operands) {
      instruction.operands.push_back(
          part.Of(operand, &operand == operands.data() ? kTarget : kSource));
    }
    instruction.lanes = part.lanes;
    GuardOverlap(instruction, part);
    Emit(instruction);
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

Operand BitsFor(const Repeats& part, Place bits, bool is_reused) {
  RequireAligned(bits, kBlockBytes, "the tensor of bits");
  const int64_t pitch = is_reused ? 0 : part.width / 8;
  return Rows(Shifted(As(Type::uint8, bits), part.first * pitch), part.rows, ceil_div(part.cols, 8),
              pitch);
}

Instruction Reduction(Combination combination, int64_t group, ascend::Order order) {
  return {
      Opcode::REDUCE,
      {},
      {{Param::combination, int(combination)}, {Param::group, group}, {Param::order, int(order)}}};
}

}  // namespace

void Lanewise(const char* opcode, Extent extent, const Strided* operands, int count, Scalar scalar,
              Setting first, Setting second) {
  if (!Runs(Cores::vector)) return;
  Instruction instruction{Named<Opcode>(opcode), {}, {}, scalar};
  for (const Setting& setting : {first, second}) {
    if (setting.name) instruction.params.emplace_back(Named<Param>(setting.name), setting.value);
  }
  EmitLanewise(instruction, extent, {operands, operands + count});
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
  const Strided operands[] = {target, source};
  EmitLanewise(
      {opcode, {}, {{Param::rounding, int(Named<ascend::Rounding>(rounding ? rounding : "RINT"))}}},
      extent, operands);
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
  const std::vector<Repeats> parts =
      is_kept || extent.kind == Extent::counted
          ? Resolve(extent, width, true)
          : std::vector<Repeats>(extent.repeats > 0, {width, 0, extent.repeats, width});
  for (const Repeats& part : parts) {
    Instruction instruction{
        has_scalar ? Opcode::CMPS : Opcode::CMP,
        {BitsFor(part, is_kept ? Comparison() : target, false), part.Of(source, kSource)},
        {{Param::mode, int(Named<ascend::Comparison>(mode))}},
        scalar};
    if (!has_scalar) instruction.operands.push_back(part.Of(other, kSource));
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
  const bool has_scalar = other.place.buffer == Place::kNowhere;
  const Strided operands[] = {target, source, has_scalar ? source : other};
  for (const Repeats& part :
       Resolve(extent, LanesFor(operands), IsDense(operands) && !reuses_bits)) {
    Instruction instruction{
        has_scalar ? Opcode::CHOOSES : Opcode::CHOOSE,
        {part.Of(target, kTarget), BitsFor(part, bits, reuses_bits), part.Of(source, kSource)},
        {},
        scalar,
        part.lanes};
    if (!has_scalar) instruction.operands.push_back(part.Of(other, kSource));
    Emit(instruction);
  }
}

void MoveComparison(Place tensor) {
  if (!Runs(Cores::vector)) return;
  RequireAligned(tensor, kBlockBytes / 2, kTarget);
  Emit({Opcode::COPY, {Row(As(Type::uint16, tensor), 8), Row(As(Type::uint16, Comparison()), 8)}});
}

void Reduce(Extent extent, Combination combination, int group, const char* order_name, Place target,
            int64_t target_stride, Strided source) {
  if (!Runs(Cores::vector)) return;
  const auto order = Named<ascend::Order>(order_name);
  const int64_t size = SizeOf(target.type), width = LanesFor({&source, 1});
  const int64_t result = order == ascend::Order::VALUE   ? size
                         : order == ascend::Order::INDEX ? 4
                                                         : 2 * size;
  if (group == 0) group = width;
  const int64_t unit = width / group * result, pitch = target_stride * unit;
  RequireAligned(target, group == width ? size : std::min<int64_t>(unit, kBlockBytes), kTarget);
  for (const Repeats& part : Resolve(extent, width, false)) {
    Instruction instruction = Reduction(combination, group, order);
    instruction.operands = {Rows(Shifted(target, part.first * pitch), part.rows,
                                 ceil_div(part.cols, group) * result / size, pitch),
                            part.Of(source, kSource)};
    instruction.lanes = part.lanes;
    Emit(instruction);
  }
}

void ReduceAll(Extent extent, Combination combination, bool with_index, Place target,
               Strided source) {
  if (!Runs(Cores::vector)) return;
  for (const Repeats& part : Resolve(extent, LanesFor({&source, 1}), true)) {
    Instruction instruction =
        Reduction(combination, 0, with_index ? ascend::Order::VALUE_INDEX : ascend::Order::VALUE);
    instruction.operands = {Row(target, 1 + with_index), part.Of(source, kSource)};
    instruction.lanes = part.lanes;
    Emit(instruction);
  }
  // The vendor's call finishes these on the scalar unit.
  if (with_index || combination == Combination::sum) Order(Pipe::V, Pipe::S);
}

void Broadcast(Strided target, Place source, int64_t repeats) {
  if (!Runs(Cores::vector) || repeats == 0) return;
  const int64_t width = LanesFor({&target, 1}), blocks = kRepeatBytes / kBlockBytes;
  RequireAligned(source, kBlockBytes, kSource);
  Emit({Opcode::BROADCAST,
        {Repeats{width, 0, repeats, width}.Of(target, kTarget),
         Rows(source, repeats, blocks, blocks * SizeOf(source.type))}});
}

void Transpose(Place target, Place source) {
  if (!Runs(Cores::vector)) return;
  const Repeats square{kFractalRows, 0, kFractalRows, kFractalRows};
  Emit({Opcode::TRANSPOSE, {square.Of({target}, kTarget), square.Of({source}, kSource)}});
}

void Gather(Extent extent, Strided target, Place source, Place offsets, bool takes_blocks) {
  if (!Runs(Cores::vector)) return;
  const int64_t size = SizeOf(source.type),
                elements = std::max<int64_t>(BytesFrom(source) / size, 1);
  RequireAligned(source, kBlockBytes, kSource);
  RequireAligned(offsets, kBlockBytes, "the tensor of offsets");
  const Operand table =
      Tile(source, Layout::ND, {1, elements}, {1, round_up(elements, kBlockBytes / size)});
  for (const Repeats& part : Resolve(extent, LanesFor({&target, 1}), !takes_blocks)) {
    const int64_t count = takes_blocks ? part.cols * size / kBlockBytes : part.cols;
    Emit({Opcode::GATHER_OFFSETS,
          {part.Of(target, kTarget), table, Rows(offsets, part.rows, count, kBlockBytes)},
          {{Param::takes_blocks, takes_blocks}}});
  }
}

// The patterns keep one element of two (1 and 2), one of four (3 to 6), or all (7).
int64_t Pick(Place target, Strided source, int pattern, int64_t cols, int64_t repeats) {
  if (pattern < 1 || pattern > 7)
    Fail("the pattern is ", pattern, ", and patterns run from 1 to 7");
  const int64_t period = pattern < 3 ? 2 : pattern < 7 ? 4 : 1, phase = (pattern + 1) % period;
  const int64_t kept = ceil_div(cols - phase, period);
  if (!Runs(Cores::vector) || repeats == 0 || kept < 1) return 0;
  RequireAligned(target, kBlockBytes, kTarget);
  Emit({Opcode::PICK,
        {Rows(target, repeats, kept, kept * SizeOf(target.type)),
         Repeats{cols, 0, repeats, cols}.Of(source, kSource)},
        {{Param::period, period}, {Param::phase, phase}}});
  return kept * repeats;
}

}  // namespace tvm_ascend::kernel
