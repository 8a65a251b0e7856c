// A chip, as `library.soc_json` describes it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "isa.h"

namespace ascend {

struct Soc {
  std::string name;
  bool split_cores, has_fixpipe, saturates;
  int cube_cores, vector_cores, clock_mhz, flag_ids;
  std::int64_t l2_bytes, ub_reserved_bytes;
  std::array<std::int64_t, kMemoryCount> capacities;
  // The numbers and flags of the `timing` table. A nested one is called "outer.inner".
  std::map<std::string, double, std::less<>> timing;

  int subcores() const { return vector_cores / cube_cores; }
  std::int64_t capacity(Memory memory) const { return capacities[static_cast<int>(memory)]; }
  double constant(std::string_view name) const;  // from `timing`; throws Error if absent
};

Soc load_soc(std::string_view json);

}  // namespace ascend
