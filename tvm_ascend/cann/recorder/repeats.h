// The vector unit's mask, and how it turns a call into rows of lanes.
#pragma once

#include "sync.h"

namespace tvm_ascend::kernel {

// Some repeats of a call. A dense call with a count is a single row.
struct Repeats {
  int64_t width;  // the lanes of a whole repeat
  int64_t first, rows, cols;
  std::optional<Lanes> lanes = {};

  Operand Of(Strided operand, const char* role) const;
};

int64_t LanesFor(std::span<const Strided> operands);
bool IsDense(std::span<const Strided> operands);

bool MaskCounts();

// It leaves the mask as the vendor's call does.
std::vector<Repeats> Resolve(Extent extent, int64_t width, bool is_dense);

}  // namespace tvm_ascend::kernel
