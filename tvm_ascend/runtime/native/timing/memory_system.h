// The L2 cache and the memory behind it, which all cores share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <span>
#include <unordered_map>
#include <vector>

#include "costs.h"

namespace ascend::timing {

class MemorySystem {
 public:
  struct Served {
    double end;      // when the pipe can start its next copy
    double latency;  // from then until this one is complete
  };

  // `resident`: the share of each tensor that starts in L2. `dirty`: the share of what the kernel
  // first displaces from L2 that has to be written back.
  MemorySystem(const Kernel& kernel, const Constants& constants, std::span<const double> resident,
               double dirty);

  // Copies must come in the order of their start. `weight` is the number that this one stands for.
  Served serve(double start, const Cost& cost, double weight);

  // What a pipe's first copy to or from a tensor adds, for an address that was not in use.
  double first_use(int tensor) const {
    return (1 - tensors_[tensor].resident) * c_.first_miss_latency;
  }

  double moved_bytes(int tensor) const { return tensors_[tensor].moved; }
  double memory_bytes() const { return memory_bytes_; }
  // The time that the busier of L2 and memory has worked.
  double busy_cycles() const { return std::max(l2_.busy, memory_.busy); }

 private:
  // Bandwidth, handed out in the order of arrival.
  struct Channel {
    double free = 0, busy = 0;
    double take(double start, double cycles, double weight);
  };

  struct Contents {
    double bytes, resident;
    bool is_input, bypasses_l2;
    double moved = 0, seen = 0, cached = 0;
  };

  // L2 is followed by whole windows, not lines: tiled kernels come back to the same windows.
  struct Window {
    int tensor;
    bool cached = false, dirty = false;
    double bytes = 0;    // that it holds in L2
    double arrival = 0;  // a core that finds it on its way has to wait for it
    std::uint64_t last_use = 0;
  };

  double first_miss(Contents& tensor, double bytes);
  double admit(Window& window, double bytes, double fetched);

  const Constants& c_;
  std::vector<Contents> tensors_;
  std::unordered_map<std::uint64_t, Window> windows_;
  std::deque<std::pair<Window*, std::uint64_t>> uses_;  // oldest first
  Channel l2_, l2_writes_, memory_;
  std::uint64_t use_count_ = 0;
  double dirty_, cached_ = 0, memory_bytes_ = 0;
  double foreign_;  // the bytes of L2 that still hold what the kernel does not use
};

}  // namespace ascend::timing
