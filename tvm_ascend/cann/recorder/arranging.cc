// The calls of the vector unit that move elements to other lanes.
#include "repeats.h"

namespace tvm_ascend::kernel {
namespace {

constexpr int64_t kBlocks = kRepeatBytes / kBlockBytes;
constexpr int64_t kEntryBytes = 8;  // of a score and its index

void RequireApart(const Operand& target, const Operand& source) {
  if (Overlap(target, source)) Fail("the target overlaps the source");
}

// The offsets may lead anywhere from `base` to the end of the source's buffer.
void EmitGather(const Repeats& part, Strided target, Place source, int64_t base, Place offsets,
                bool takes_blocks) {
  const int64_t size = SizeOf(source.type), together = takes_blocks ? kBlockBytes / size : 1;
  RequireAligned(source, kBlockBytes, "the source");
  RequireAligned(offsets, kBlockBytes, "the tensor of offsets");
  if (base % size) Fail("the base is ", base, ", which is no multiple of ", size, " bytes");
  source.at += base / kBlockBytes * kBlockBytes;
  const int64_t elements = std::max<int64_t>(BytesFrom(source) / size, 1);
  const Operand to = part.Target(target);
  RequireApart(to, Row(source, 1));
  Emit({Opcode::GATHER_OFFSETS,
        {to, Tile(source, Layout::ND, {1, elements}, {1, round_up(elements, kBlockBytes / size)}),
         Rows(offsets, part.rows, part.cols / together, part.width / together * sizeof(uint32_t))},
        {{Param::takes_blocks, takes_blocks}, {Param::base, base % kBlockBytes}},
        {},
        part.lanes});
}

// Every second block of the list, as one repeat. A single repeat starts one stride further on.
Operand AlternateBlocks(Type type, BlockList list, int first, int64_t repeats) {
  const uint64_t* addresses = list.addresses + first;
  const int64_t step = addresses[2] - addresses[0], pitch = list.repeat_stride * kBlockBytes;
  for (int i = 0; i < kBlocks; ++i) {
    if (step < 0 || step > INT32_MAX || addresses[2 * i] != addresses[0] + i * step) {
      Fail(
          "a list is supported only if every second address lies one fixed step further on in the "
          "same buffer");
    }
  }
  const Place start{int(addresses[0] >> 32) - 1, uint32_t(addresses[0]), type};
  for (const Place place : {start, Shifted(start, step)})
    RequireAligned(place, kBlockBytes, "a block of the list");
  return Rows(Shifted(start, repeats == 1 ? pitch : 0), repeats, kRepeatBytes / SizeOf(type), pitch,
              step);
}

}  // namespace

void Broadcast(Strided target, Place source, int64_t repeats) {
  if (!Runs(Cores::vector)) return;
  SetMask(UINT64_MAX, UINT64_MAX);
  if (repeats == 0) return;
  const int64_t width = LanesFor({&target, 1});
  RequireAligned(source, kBlockBytes, "the source");
  const Operand to = Repeats{width, 0, repeats, width}.Target(target),
                from = Rows(source, repeats, kBlocks, kBlocks * SizeOf(source.type));
  RequireApart(to, from);
  Emit({Opcode::BROADCAST, {to, from}});
}

void TransposeSquare(Place target, Place source) {
  if (!Runs(Cores::vector)) return;
  if (SizeOf(source.type) != 2)
    Fail("it transposes 16 × 16 elements of two bytes, and not ", NameOf(source.type));
  const Repeats square{kFractalRows, 0, kFractalRows, kFractalRows};
  Emit({Opcode::TRANSPOSE, {square.Target({target}), square.Source({source})}});
}

void MoveChannels(Place target, Place source, Place scratch, int64_t images, int64_t channels,
                  int64_t pixels, bool to_last) {
  const int64_t size = SizeOf(source.type), elements = images * channels * pixels;
  if (!Runs(Cores::vector) || elements == 0) return;
  if (pixels * size % kBlockBytes)
    Fail("hSize × wSize is ", pixels, " elements, which is no multiple of 32 bytes");
  const Repeats all{elements, 0, 1, elements};
  const Operand result = all.Target({target});
  RequireApart(result, all.Source({source}));
  const auto [rows, cols] = to_last ? Sides{channels, pixels} : Sides{pixels, channels};
  for (int64_t at = 0; at < elements; at += rows * cols) {
    Emit({Opcode::TRANSPOSE,
          {Rows(target.Plus(at), cols, rows, rows * size),
           Rows(source.Plus(at), rows, cols, cols * size)}});
  }
  const int64_t squares = to_last ? channels + 2 : 2 * channels + 1;
  if (channels > 1) SpoilScratch(scratch, squares * (size == 1 ? 32 : 16) * kBlockBytes, result);
}

void TransposeBlocks(Type type, BlockList target, BlockList source, int64_t repeats) {
  if (!Runs(Cores::vector) || repeats == 0) return;
  Instruction instruction{
      Opcode::TRANSPOSE_BLOCKS,
      {},
      {{Param::to_high, target.is_high_half}, {Param::from_high, source.is_high_half}}};
  auto& operands = instruction.operands;
  for (const BlockList& list : {target, source}) {
    for (const int first : {0, 1}) operands.push_back(AlternateBlocks(type, list, first, repeats));
  }
  for (int pair = 0; pair < 4; ++pair)
    RequireIndependentRepeats(operands[pair / 2], operands[2 + pair % 2]);
  Emit(instruction);
}

void Gather(Extent extent, Strided target, Place source, int64_t base, Place offsets) {
  if (!Runs(Cores::vector)) return;
  for (const Repeats& part : Resolve(extent, LanesFor({&target, 1}), false)) {
    EmitGather(part, target, source, base, offsets.Plus(part.first * part.width), false);
  }
}

void GatherBlocks(Strided target, Place source, Place offsets, int64_t repeats) {
  if (!Runs(Cores::vector)) return;
  SetMask(UINT64_MAX, UINT64_MAX);
  const int64_t width = LanesFor({&target, 1});
  if (repeats > 0) EmitGather({width, 0, repeats, width}, target, source, 0, offsets, true);
}

// The patterns keep one element of two (1 and 2), one of four (3 to 6), or all (7).
int64_t Pick(Place target, Strided source, int pattern, int64_t cols, int64_t repeats) {
  if (pattern < 1 || pattern > 7)
    Fail("the pattern is ", pattern, ", and patterns run from 1 to 7");
  const int64_t period = pattern < 3 ? 2 : pattern < 7 ? 4 : 1, phase = (pattern + 1) % period;
  const int64_t kept = ceil_div(cols - phase, period);
  if (!Runs(Cores::vector) || repeats == 0 || kept < 1) return 0;
  if (source.block_stride != 1 && cols > LanesFor({&source, 1})) {
    Fail("a count of more than 256 bytes is supported only with a block stride of 1");
  }
  RequireAligned(target, kBlockBytes, "the target");
  const Operand to = Rows(target, repeats, kept, kept * SizeOf(target.type)),
                from = Repeats{cols, 0, repeats, cols}.Source(source);
  if (to.span.begin > from.span.begin) RequireApart(to, from);
  RequireIndependentRepeats(to, from);
  Emit({Opcode::PICK, {to, from}, {{Param::period, period}, {Param::phase, phase}}});
  return kept * repeats;
}

void Sort(Place target, Place scores, Place indices, int64_t repeats) {
  if (!Runs(Cores::vector) || repeats == 0) return;
  RequireRepeats(repeats);
  const int64_t width = kRepeatBytes / SizeOf(target.type), count = kRepeatBytes / kEntryBytes;
  const Repeats part{count, 0, repeats, count};
  const Instruction instruction{Opcode::SORT,
                                {Repeats{width, 0, repeats, width}.Target({target}),
                                 part.Source({scores}), part.Source({indices})}};
  for (const int i : {1, 2})
    RequireIndependentRepeats(instruction.operands[0], instruction.operands[i]);
  Emit(instruction);
}

void Merge(Place target, const Place* lists, const uint16_t* lengths, int valid, int64_t repeats) {
  if (!Runs(Cores::vector) || repeats == 0) return;
  if (valid != 3 && valid != 7 && valid != 15) Fail("validBit is ", valid, ", and not 3, 7 or 15");
  const int64_t size = SizeOf(target.type);
  int64_t bytes = 0;
  for (int i = 0; valid >> i; bytes += lengths[i++] * kEntryBytes) {
    const bool follows = lists[i].buffer == lists[0].buffer && lists[i].at == lists[0].at + bytes;
    if (repeats > 1 && !(valid == 15 && follows && lengths[i] == lengths[0]))
      Fail("to repeat, it needs four lists of one length that follow each other");
  }
  if (bytes == 0) return;
  RequireAligned(target, kBlockBytes, "the target");
  std::vector<Operand> operands{Rows(target, repeats, bytes / size, bytes)};
  for (int i = 0; valid >> i; ++i) {
    if (lengths[i] == 0) continue;
    RequireAligned(lists[i], kEntryBytes, "a list");
    operands.push_back(Rows(lists[i], repeats, lengths[i] * kEntryBytes / size, bytes));
    RequireApart(operands[0], operands.back());
  }
  const int64_t count = operands.size() - 1;
  operands.resize(spec_of(Opcode::MERGE).operands.size(), operands[1]);
  Emit({Opcode::MERGE, operands, {{Param::lists, count}}});
}

}  // namespace tvm_ascend::kernel
