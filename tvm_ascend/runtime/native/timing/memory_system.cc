#include "memory_system.h"

#include <cmath>

namespace ascend::timing {

MemorySystem::MemorySystem(const Kernel& kernel, const Constants& constants,
                           std::span<const double> resident, double dirty)
    : c_(constants), dirty_(dirty), foreign_(constants.l2_capacity) {
  for (const Tensor& tensor : kernel.tensors) {
    const double share = tensors_.size() < resident.size() ? resident[tensors_.size()] : 0;
    tensors_.push_back(
        {double(tensor.bytes), share, tensor.role == Role::input, tensor.bypasses_l2});
    foreign_ -= share * tensor.bytes;
  }
}

double MemorySystem::Channel::take(double start, double cycles, double weight) {
  if (cycles == 0) return start;
  busy += cycles * weight;
  return free = std::max(free, start) + cycles;
}

MemorySystem::Served MemorySystem::serve(double start, const Cost& cost, double weight) {
  const Transfer& transfer = cost.transfer;
  Contents& tensor = tensors_[transfer.tensor];
  const double bytes = transfer.bytes * weight;
  tensor.moved += bytes;

  double absent = 0, written_back = 0;
  Channel& l2 = transfer.writes ? l2_writes_ : l2_;
  const double l2_rate = transfer.writes ? c_.l2_write_rate : c_.l2_read_rate;
  double end = std::max(start + cost.cycles, l2.take(start, transfer.l2_bytes / l2_rate, weight));
  // What a kernel reads back of its own results, it has just written.
  if (!transfer.writes && !tensor.is_input) return {end, cost.latency};

  const auto [found, is_new] = windows_.try_emplace(transfer.window, Window{transfer.tensor});
  Window& window = found->second;
  if (tensor.bypasses_l2) {
    absent = 1 - tensor.resident;
    written_back = transfer.writes ? transfer.bytes : 0;
  } else if (!window.cached) {
    absent = is_new ? first_miss(tensor, bytes) : 1;
    written_back = admit(window, bytes, absent * bytes) / weight;
  }
  window.dirty |= transfer.writes;
  if (window.cached) uses_.emplace_back(&window, window.last_use = ++use_count_);

  const double missed = transfer.writes ? 0 : absent;  // a write fetches nothing
  const double fetched = missed * transfer.memory_bytes;
  memory_bytes_ += (fetched + written_back) * weight;
  const double cycles = fetched / c_.memory_read_rate + written_back / c_.memory_write_rate;
  end = std::max(end, memory_.take(start, cycles, weight));
  if (missed > 0) {
    end = std::max(end, start + std::lerp(cost.cycles, transfer.miss_cycles, missed));
    window.arrival = end + missed * c_.miss_latency;
  }
  return {end, cost.latency + std::max(window.arrival - end, 0.0)};
}

// The share of a window, never seen before, that is not in L2.
double MemorySystem::first_miss(Contents& tensor, double bytes) {
  // Windows that add up to more than their tensor overlap, as the halos of a convolution do.
  const double fresh = std::clamp((tensor.bytes - tensor.seen) / bytes, 0.0, 1.0);
  tensor.seen += bytes;
  // What started in L2 is displaced once nothing else is left to displace.
  return fresh * (foreign_ >= 0 ? 1 - tensor.resident : 1);
}

// Makes room, and returns the bytes that have to be written back for it.
double MemorySystem::admit(Window& window, double bytes, double allocated) {
  const double displaced = std::clamp(foreign_, 0.0, allocated);
  foreign_ -= allocated;
  double written_back = displaced * dirty_;

  Contents& tensor = tensors_[window.tensor];
  window.cached = true;
  window.bytes = std::clamp(tensor.bytes - tensor.cached, 0.0, bytes);
  tensor.cached += window.bytes;
  cached_ += window.bytes;
  for (; cached_ > c_.l2_capacity && !uses_.empty(); uses_.pop_front()) {
    const auto [oldest, use] = uses_.front();
    if (oldest->last_use != use) continue;
    cached_ -= oldest->bytes;
    tensors_[oldest->tensor].cached -= oldest->bytes;
    if (oldest->dirty) written_back += oldest->bytes;
    oldest->cached = oldest->dirty = false;
  }
  return written_back;
}

}  // namespace ascend::timing
