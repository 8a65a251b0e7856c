// What the regions of a variant for a range of sizes need to know of the run's own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "json.h"

namespace ascend::module {

// That of runtime/launches.py.
struct GivenSize {
  std::int64_t number, skipped, capacity;
};

// That of codegen/plan.py.
struct Padding {
  struct Bound {
    std::int64_t stride, capacity, number;
  };

  std::int64_t argument;
  std::vector<Bound> bounds;
  bool is_read;

  // Its runs of bytes in this run, in a tensor of so many elements.
  std::vector<std::span<std::byte>> within(std::span<std::byte> tensor,
                                           std::int64_t elements) const;
};

// A list may be absent.
std::vector<GivenSize> read_sizes(const Json* list);
std::vector<Padding> read_paddings(const Json* list);

std::vector<std::int64_t> in_this_run(std::span<const GivenSize> sizes);

}  // namespace ascend::module
