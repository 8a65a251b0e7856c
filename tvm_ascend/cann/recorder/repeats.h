// The vector unit's mask, and how it turns a call into rows of lanes.
#pragma once

#include "sync.h"

namespace tvm_ascend::kernel {

// Some repeats of a call. A dense call with a count is a single row.
struct Repeats {
  int64_t width;  // the lanes of a whole repeat
  int64_t first, rows, cols;
  std::optional<Lanes> lanes = {};

  Operand Target(Strided operand) const;
  Operand Source(Strided operand) const { return Of(operand, "a source"); }

 private:
  Operand Of(Strided operand, const char* role) const;
};

int64_t LanesFor(std::span<const Strided> operands);
bool IsDense(std::span<const Strided> operands);

bool MaskCounts();
void RequireMaskOfLanes();
void RequireRepeats(int64_t repeats);
void SpoilMask();  // as the vendor's calls of several steps do

// It leaves the mask as the vendor's call does.
std::vector<Repeats> Resolve(Extent extent, int64_t width, bool is_dense);

inline bool Overlap(const Operand& a, const Operand& b) {
  return a.span.begin < b.span.end && b.span.begin < a.span.end;
}

// The chip starts a repeat before the last has written its result. `lanes` are the source's.
void RequireIndependentRepeats(const Operand& target, const Operand& source,
                               const std::optional<Lanes>& lanes = {});

// Fills the scratch of a call with NaN, unless the call's result lies there.
void SpoilScratch(Place scratch, int64_t bytes, const Operand& result);

}  // namespace tvm_ascend::kernel
