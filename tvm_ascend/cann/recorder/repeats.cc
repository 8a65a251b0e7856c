#include "repeats.h"

namespace tvm_ascend::kernel {
namespace {

struct Mask {
  bool counts = false;
  uint64_t low = UINT64_MAX, high = UINT64_MAX;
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

}  // namespace

bool MaskCounts() { return mask->counts; }
void SetMaskMode(bool counts) { mask->counts = counts; }
void SetMask(uint64_t high, uint64_t low) { mask->high = high, mask->low = low; }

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
  if (mask->counts && extent.kind == Extent::mask_as_set)
    return Counted(mask->low, width, is_dense);
  if (mask->counts) {
    Fail(
        "it sets a mask of lanes while the mask is a count. Call SetMaskNorm, or give isSetMask = "
        "false");
  }
  if (extent.kind == Extent::leading_lanes) SetLeadingLanes(extent.low);
  if (extent.kind == Extent::lane_bits) SetMask(extent.high, extent.low);
  if (extent.repeats < 0 || extent.repeats > ascend::kMaxRepeats) {
    Fail("it has ", extent.repeats, " repeats, and may have at most ", ascend::kMaxRepeats);
  }
  const Lanes lanes = (Lanes(mask->high) << 64 | Lanes(mask->low)) & ~(~Lanes() << width);
  if (extent.repeats == 0 || lanes.none()) return {};
  int64_t cols = width;
  while (!lanes[cols - 1]) --cols;
  return {{width, 0, extent.repeats, cols,
           int64_t(lanes.count()) == cols ? std::nullopt : std::optional(lanes)}};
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
