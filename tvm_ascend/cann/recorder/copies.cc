// DataCopy and DataCopyPad, between any two memories that a pipe joins.
#include "copies.h"

namespace tvm_ascend::kernel {
namespace {

constexpr int64_t kMaxBursts = 4095;

struct State {
  Combination atomic = Combination::none;
  std::optional<Type> atomic_type;
  Scalar pad_value{Type::uint8, UINT32_MAX};  // undefined, until SetPadValue
};

PerBlock<State> state;

bool RunsCopy(Place target, Place source) {
  const bool is_in_ub = MemoryOf(target) == Memory::UB || MemoryOf(source) == Memory::UB;
  return Runs(is_in_ub ? Cores::vector : Cores::cube);
}

Opcode OpcodeBetween(Memory target, Memory source) {
  using enum Memory;
  if (source == GM && target == UB) return Opcode::LOAD_UB;
  if (source == GM && target == L1) return Opcode::LOAD_L1;
  if (source == UB && target == UB) return Opcode::MOV;
  if (source == UB && target == L1) return Opcode::MOVE_UB_L1;
  if (source == UB && target == GM)
    return StoresAtomically() ? Opcode::STORE_ATOMIC : Opcode::STORE_UB;
  Fail("a copy from ", NameOf(source), " to ", NameOf(target), " is not supported");
}

Operand Side(Place place, int64_t rows, int64_t bytes, int64_t pitch, const char* role) {
  const int64_t size = SizeOf(place.type);
  if (MemoryOf(place) == Memory::GM) return View(place, rows, bytes / size, pitch / size);
  RequireAligned(place, kBlockBytes, role);
  if (rows > 1 && pitch % kBlockBytes) {
    Fail(role, " is misaligned: its rows are ", pitch, " bytes apart, which is no multiple of 32");
  }
  return Rows(place, rows, bytes / size, pitch);
}

void Move(Place target, Place source, Bursts bursts) {
  const auto [count, bytes, source_pitch, target_pitch] = bursts;
  if (count == 0 || bytes == 0) return;
  if (count > kMaxBursts) Fail("blockCount is ", count, ", and may be at most ", kMaxBursts);
  const Opcode opcode = OpcodeBetween(MemoryOf(target), MemoryOf(source));
  Type type = source.type;
  if (opcode == Opcode::STORE_ATOMIC) type = state->atomic_type.value_or(type);
  const int64_t odd_bytes =
      (bytes | source_pitch | target_pitch | source.at | target.at) % SizeOf(type);
  if (odd_bytes && opcode == Opcode::STORE_ATOMIC) Fail("an atomic copy takes whole elements");
  if (odd_bytes || type == Type::int4) type = Type::uint8;
  const Operand from = Side(As(type, source), count, bytes, source_pitch, "the source");
  const Operand to = Side(As(type, target), count, bytes, target_pitch, "the target");
  Emit({opcode, {to, from}, {{Param::combination, int(state->atomic)}}});
}

// How far the last burst goes past the end of its tensor.
int64_t Overrun(Place place, int64_t count, int64_t bytes, int64_t pitch) {
  const GlobalTensor* tensor = MemoryOf(place) == Memory::GM ? TensorAt(place.at) : nullptr;
  return tensor ? place.at + (count - 1) * pitch + bytes - tensor->address - tensor->bytes : 0;
}

// The bias table and the fixpipe's buffer take rows of their own unit.
int64_t UnitOf(Place target) {
  const Memory memory = MemoryOf(target);
  return memory == Memory::BT || memory == Memory::FB ? alignment(ascend::Memory(memory))
                                                      : kBlockBytes;
}

}  // namespace

bool StoresAtomically() { return state->atomic != Combination::none; }
void SetAtomic(Combination combination) { state->atomic = combination; }
void SetAtomicType(Type type) { state->atomic_type = type; }

void SetPadValue(Scalar value) {
  if (value.reg >= 0) RefuseValue(value.reg, "is made the value of padding");
  state->pad_value = value;
}

void MoveParameters(Place target, Place source, int64_t count) {
  if (MemoryOf(source) != Memory::L1) Fail(NameOf(MemoryOf(target)), " is filled only from L1");
  const Sides valid{1, count}, capacity{1, round_up(count, UnitOf(target) / SizeOf(source.type))};
  const std::vector tiles{Tile(target, Layout::ND, valid, capacity),
                          Tile(source, Layout::ND, valid, capacity)};
  if (MemoryOf(target) == Memory::BT) return Emit({Opcode::MOVE_BIAS, tiles});
  // The vendor's examples use scales with no barrier, so the fixpipe keeps this order itself.
  Barrier(Pipe::FIX), Emit({Opcode::MOVE_SCALES, tiles}), Barrier(Pipe::FIX);
}

// The vendor's runtime pads each tensor, and kernels count on it for their last block.
void CopyBursts(Place target, Place source, Bursts bursts) {
  if (!RunsCopy(target, source)) return;
  const auto [count, bytes, source_pitch, target_pitch] = bursts;
  const int64_t overrun = std::max(Overrun(source, count, bytes, source_pitch),
                                   Overrun(target, count, bytes, target_pitch));
  if (overrun <= 0 || overrun >= kBlockBytes || count == 0) return Move(target, source, bursts);
  Warn(concat("it reaches ", overrun, " bytes past the end of ",
              TensorAt((MemoryOf(source) == Memory::GM ? source : target).at)->name,
              ", which are left out here. DataCopyPad copies an exact length"));
  Move(target, source, {count - 1, bytes, source_pitch, target_pitch});
  Move(Shifted(target, (count - 1) * target_pitch), Shifted(source, (count - 1) * source_pitch),
       {1, bytes - overrun, 0, 0});
}

void CopyBlocks(Place target, Place source, int64_t count, int64_t length, int64_t source_gap,
                int64_t target_gap) {
  if (!RunsCopy(target, source)) return;
  const int64_t unit = UnitOf(target), bytes = length * unit, size = SizeOf(source.type);
  if (unit == kBlockBytes) {
    if (target.type != source.type) Fail("this copy cannot change the type");
    return CopyBursts(target, source,
                      {count, bytes, bytes + source_gap * unit, bytes + target_gap * unit});
  }
  for (int64_t burst = 0; burst < count && bytes > 0; ++burst) {
    MoveParameters(Shifted(target.Plus(burst * bytes / size), burst * target_gap * unit),
                   Shifted(source, burst * (bytes + source_gap * kBlockBytes)), bytes / size);
  }
}

void CopyElements(Place target, Place source, int64_t count) {
  if (!RunsCopy(target, source) || count == 0) return;
  if (UnitOf(target) != kBlockBytes) return MoveParameters(target, source, count);
  const int64_t bytes = count * BitsOf(source.type) / 8;
  if (bytes % kBlockBytes) {
    Fail("the length is misaligned: ", count, " elements of ", NameOf(source.type), " are ", bytes,
         " bytes, and the chip would copy only whole blocks of 32. DataCopyPad copies any length");
  }
  CopyBursts(target, source, {1, bytes, 0, 0});
}

void CopyRagged(Place target, Place source, int64_t count, int64_t length, int64_t source_gap,
                int64_t target_gap, Padding padding) {
  if (!RunsCopy(target, source) || count == 0 || length == 0) return;
  if (!launch.chip.has_split_cores && !launch.chip.Capacity(Memory::FB)) {
    Fail(launch.chip.name, " does not have this call");
  }
  if (MemoryOf(source) != Memory::GM) {
    return Move(target, source,
                {count, length, round_up(length, kBlockBytes) + source_gap * kBlockBytes,
                 length + target_gap});
  }
  const int64_t size = SizeOf(source.type), margins = (padding.left + padding.right) * size;
  if (std::max(padding.left, padding.right) * size > kBlockBytes) {
    Fail("the padding on a side may be at most 32 bytes");
  }
  const int64_t row = round_up(length + margins, kBlockBytes);
  const Bursts bursts{count, length, length + source_gap, row + target_gap * kBlockBytes};
  const bool has_whole_elements = (length | source_gap) % size == 0;
  if (row == length || count > kMaxBursts || (!has_whole_elements && margins == 0)) {
    return Move(target, source, bursts);
  }
  if (!has_whole_elements) Fail("padding is supported only around whole elements");
  const Operand from = Side(source, count, length, bursts.source_pitch, "the source");
  const Operand to = Side(target, count, row, bursts.target_pitch, "the target");
  Emit({Opcode::LOAD_PADDED,
        {to, from},
        {{Param::left, padding.left}, {Param::repeats_first, margins == 0}},
        margins == 0        ? Scalar()
        : padding.has_value ? padding.value
                            : state->pad_value});
}

}  // namespace tvm_ascend::kernel
