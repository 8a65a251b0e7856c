// A model for `Walk` that finds accesses which nothing puts in order.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "footprint.h"
#include "walk.h"

namespace ascend::timing {

inline bool is_atomic(const Op* op) { return op && op->spec->opcode == Opcode::STORE_ATOMIC; }

class RaceFinder {
 public:
  // For each lane, how many of its steps are known to be complete.
  using Stamp = std::array<std::uint32_t, kLanes>;

  struct Access {
    Footprint footprint;
    const OperandCode* code;
    bool writes;
  };

  struct Work {
    int count;
    Access accesses[kMaxOperands];
    bool outlasts_latency;  // a matmul so large that the next into its tile needs no barrier
  };

  static constexpr bool kStalls = false;

  RaceFinder(const Kernel& kernel, const Soc& soc);

  static void join(Stamp& stamp, const Stamp& other);
  static bool follows(const Stamp& stamp, const Stamp& mark);
  Stamp mark(Lane<Stamp>& lane);
  Work prepare(const Lane<Stamp>& lane, const Stream& stream);
  void issue(Lane<Stamp>&, const Work*, const Stream&) {}
  bool start(Lane<Stamp>& lane, const Work& work, const Op* op);

  const std::string& warning() const { return warning_; }

 private:
  struct Past {
    Footprint footprint;
    const Op* op;
    std::uint32_t step;
  };
  // The reads, then the writes, of each lane in one buffer memory or one tensor.
  using History = std::array<std::array<std::vector<Past>, 2>, kLanes>;

  void track_contents(int member, const Stream& stream, const Work& work);
  void compare(const Lane<Stamp>& lane, const Work& work, const Access& access, const Op* op);
  History& history_of(int member, const OperandCode& code);
  const std::string& name_of_owner(const OperandCode& code) const;

  const Kernel& kernel_;
  const Soc& soc_;
  std::string warning_;
  std::vector<std::unique_ptr<History>> histories_;
  // For each member and memory, whether each block has been written.
  std::array<std::array<std::vector<std::uint8_t>, kMemoryCount>, kMaxMembers> written_;
};

}  // namespace ascend::timing
