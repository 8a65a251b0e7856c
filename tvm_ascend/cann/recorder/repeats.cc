#include "repeats.h"

namespace tvm_ascend::kernel {
namespace {

struct Mask {
  bool counts = false;
  uint64_t low = UINT64_MAX, high = UINT64_MAX;
  std::optional<Caller> spoiler;
};

PerBlock<Mask> mask;

int64_t BytesOf(int64_t lanes, Type type) { return ceil_div(lanes * BitsOf(type), 8); }

std::vector<Repeats> Counted(int64_t count, int64_t width, bool is_dense) {
  if (count < 0) Fail("the count is ", count);
  std::vector<Repeats> parts;
  const int64_t whole = is_dense ? 0 : count / width, rest = count - whole * width;
  if (whole) parts.push_back({width, 0, whole, width});
  if (rest) parts.push_back({width, whole, 1, rest});
  return parts;
}

// Where the blocks that take part lie, in bytes from the start of a row.
std::vector<int64_t> BlocksOf(const Operand& operand, const std::optional<Lanes>& lanes) {
  std::vector<int64_t> blocks;
  const int64_t step = kBlockBytes / SizeOf(operand.type);
  for (int64_t col = 0; col < operand.cols; col += step) {
    if (!lanes || (*lanes >> col << (lanes->size() - step)).any()) {
      blocks.push_back(col / step * operand.sides[1]);
    }
  }
  return blocks;
}

}  // namespace

bool MaskCounts() { return mask->counts; }
void SetMaskMode(bool counts) { mask->counts = counts; }
void SetMask(uint64_t high, uint64_t low) {
  mask->high = high, mask->low = low, mask->spoiler = {};
}
void SpoilMask() { mask->spoiler = caller; }

void RequireMaskOfLanes() {
  if (mask->counts)
    Fail("it sets a mask of lanes while the mask is a count. Call SetMaskNorm first");
}

void RequireRepeats(int64_t repeats) {
  if (repeats >= 0 && repeats <= ascend::kMaxRepeats) return;
  Fail("it has ", repeats, " repeats, and may have at most ", ascend::kMaxRepeats);
}

void SetLeadingLanes(int64_t lanes) {
  const auto ones = [](int64_t count) {
    return count >= 64 ? UINT64_MAX : (uint64_t{1} << std::max<int64_t>(count, 0)) - 1;
  };
  SetMask(ones(lanes - 64), ones(lanes));
}

int64_t LanesFor(std::span<const Strided> operands) {
  int64_t widest = 2;
  for (const Strided& operand : operands) widest = std::max(widest, SizeOf(operand.place.type));
  return kRepeatBytes / widest;
}

bool IsDense(std::span<const Strided> operands) {
  return std::ranges::all_of(operands, [&](const Strided& operand) {
    const int64_t bytes = BytesOf(LanesFor(operands), operand.place.type);
    return operand.repeat_stride < 0 ||
           (operand.block_stride == 1 && operand.repeat_stride * kBlockBytes == bytes);
  });
}

std::vector<Repeats> Resolve(Extent extent, int64_t width, bool is_dense) {
  if (extent.kind == Extent::counted) {
    SetMaskMode(false), SetMask(UINT64_MAX, UINT64_MAX);
    return Counted(extent.low, width, is_dense);
  }
  if (extent.kind == Extent::leading_lanes) {
    RequireMaskOfLanes();
    if (int64_t(extent.low) < 0) Fail("the mask is ", int64_t(extent.low));
    if (int64_t(extent.low) > width) {
      Warn(concat("the mask is ", extent.low, ", and a repeat has only ", width,
                  " elements of this type"));
    }
    SetLeadingLanes(extent.low);
  }
  if (extent.kind == Extent::lane_bits) SetMask(extent.high, extent.low);
  if (mask->spoiler) {
    Fail("it takes the mask as set, and ", mask->spoiler->Where(), " has changed it. Set it again");
  }
  if (mask->counts) {
    if (mask->low > INT32_MAX) Fail("the mask is a count, and SetVectorMask has not given one");
    return Counted(mask->low, width, is_dense);
  }
  RequireRepeats(extent.repeats);
  const Lanes lanes = (Lanes(mask->high) << 64 | Lanes(mask->low)) & ~(~Lanes() << width);
  if (extent.repeats == 0 || lanes.none()) return {};
  int64_t cols = width;
  while (!lanes[cols - 1]) --cols;
  return {{width, 0, extent.repeats, cols,
           int64_t(lanes.count()) == cols ? std::nullopt : std::optional(lanes)}};
}

void RequireIndependentRepeats(const Operand& target, const Operand& source,
                               const std::optional<Lanes>& lanes) {
  if (target.rows == 1 || !Overlap(target, source)) return;
  const auto writes = BlocksOf(target, target.cols == source.cols ? lanes : std::nullopt),
             reads = BlocksOf(source, lanes);
  std::vector<bool> is_written(ceil_div(std::max(target.span.end, source.span.end), kBlockBytes));
  const auto flag = [&](const Operand& operand, int64_t row, int64_t at) {
    return is_written[(operand.span.begin + row * operand.sides[0] + at) / kBlockBytes];
  };
  for (int64_t row = 0; row < target.rows; ++row) {
    if (std::ranges::any_of(reads, [&](int64_t at) -> bool { return flag(source, row, at); })) {
      Fail("the target overlaps a source: repeat ", row, " reads what an earlier one writes");
    }
    for (const int64_t at : writes) flag(target, row, at) = true;
  }
}

void SpoilScratch(Place scratch, int64_t bytes, const Operand& result) {
  const int64_t words = bytes / 2;
  RequireAligned(scratch, kBlockBytes, "the scratch");
  const Operand room = Repeats{words, 0, 1, words}.Target({As(Type::uint16, scratch)});
  if (!Overlap(room, result)) Emit({Opcode::EXPANDS, {room}, {}, {Type::uint16, UINT16_MAX}});
}

Operand Repeats::Target(Strided operand) const {
  if (operand.block_stride == 0 && BytesOf(cols, operand.place.type) > kBlockBytes) {
    Fail("the target's block stride is 0, for which the chip's result is undefined");
  }
  return Of(operand, "the target");
}

Operand Repeats::Of(Strided operand, const char* role) const {
  Place place = operand.place;
  if (MemoryOf(place) != Memory::UB)
    Fail(role, " is in ", NameOf(MemoryOf(place)), ", and not in UB");
  RequireAligned(place, kBlockBytes, role);
  const int64_t pitch =
      operand.repeat_stride < 0 ? BytesOf(width, place.type) : operand.repeat_stride * kBlockBytes;
  const bool is_packed = place.type == Type::int4;
  if (is_packed && (lanes || cols % 2)) Fail("int4 is supported only in whole bytes, with no gaps");
  return Rows(Shifted(is_packed ? As(Type::uint8, place) : place, first * pitch), rows,
              is_packed ? cols / 2 : cols, pitch, operand.block_stride * kBlockBytes);
}

}  // namespace tvm_ascend::kernel
