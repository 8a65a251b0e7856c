#include "launch.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <exception>
#include <mutex>
#include <utility>
#include <vector>

#include "pipes/core.h"
#include "pipes/rounding.h"
#include "threads.h"

namespace ascend {
namespace {

using std::int64_t;
using Clock = std::chrono::steady_clock;

constexpr int kEventsBetweenChecks = 128;
constexpr auto kPollPeriod = std::chrono::milliseconds(100);

struct alignas(64) Line {
  std::byte bytes[64];
};

// The buffers of a group of cores.
class Buffers {
 public:
  Buffers(const Soc& soc, std::vector<Line>& storage) {
    const auto room = [&](Memory memory) {
      return round_up(soc.capacity(memory) + kOverread, sizeof(Line));
    };
    int64_t end = 0;
    for (Memory memory :
         {Memory::L1, Memory::L0A, Memory::L0B, Memory::L0C, Memory::BT, Memory::FB}) {
      starts_[int(memory)] = std::exchange(end, end + room(memory));
    }
    scratch_ = std::exchange(end, end + std::max(4 * room(Memory::L0A), room(Memory::UB)));
    ub_pitch_ = room(Memory::UB);
    starts_[int(Memory::UB)] = std::exchange(end, end + soc.subcores() * ub_pitch_);
    storage.resize(std::max(storage.size(), end / sizeof(Line)));
    base_ = storage.data()->bytes;
  }

  std::array<std::byte*, kMemoryCount> memories(int subcore) const {
    std::array<std::byte*, kMemoryCount> memories;
    for (int i = 0; i < kMemoryCount; ++i) memories[i] = base_ + starts_[i];
    memories[int(Memory::UB)] += subcore * ub_pitch_;
    return memories;
  }

  std::byte* cube_scratch() const { return base_ + scratch_; }

 private:
  std::byte* base_;
  std::array<int64_t, kMemoryCount> starts_{};
  int64_t scratch_, ub_pitch_;
};

// The counters between a cube core, which is member 0 of its group, and each of its vector cores.
class CrossFlags {
 public:
  explicit CrossFlags(int members) : links_(members - 1) {}

  void set(int member, int id) {
    if (member > 0) ++links_[member - 1].to_cube[id];
    for (Link& link : links_) link.to_vector[id] += member == 0;
  }

  bool try_wait(int member, int id) {
    if (member > 0) {
      int64_t& count = links_[member - 1].to_vector[id];
      return count > 0 && count--;
    }
    const auto is_set = [&](const Link& link) { return link.to_cube[id] > 0; };
    if (links_.empty() || !std::ranges::all_of(links_, is_set)) return false;
    for (Link& link : links_) --link.to_cube[id];
    return true;
  }

 private:
  struct Link {
    int64_t to_cube[kCrossCoreFlagIds], to_vector[kCrossCoreFlagIds];
  };
  std::vector<Link> links_;
};

void execute(const Core& core, const Instruction& instruction) {
  // clang-format off
  switch (instruction.spec().pipe) {
    case Pipe::MTE1: return run_mte1(core, instruction);
    case Pipe::MTE2: return run_mte2(core, instruction);
    case Pipe::MTE3: return run_mte3(core, instruction);
    case Pipe::M: return run_cube(core, instruction);
    case Pipe::V: return run_vector(core, instruction);
    case Pipe::FIX: return run_fixpipe(core, instruction);
    default: return run_scalar(core, instruction);
  }
  // clang-format on
}

class Launch {
 public:
  Launch(const Kernel& kernel, const Soc& soc, std::span<std::byte* const> tensors, void (*poll)(),
         bool is_wide, std::span<const int64_t> sizes)
      : kernel_(kernel),
        soc_(soc),
        tensors_(tensors),
        poll_(poll),
        is_wide_(is_wide),
        sizes_(sizes),
        limit_(kernel.cores) {}

  bool run() {
    for (std::size_t i = 0; poisons_ && i < tensors_.size(); ++i) {
      if (kernel_.tensors[i].role == Role::workspace) poison(tensors_[i], kernel_.tensors[i].bytes);
    }
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const std::vector<std::byte>& fill = kernel_.tensors[i].fill;
      for (int64_t at = 0; !fill.empty() && at < kernel_.tensors[i].bytes; ++at) {
        tensors_[i][at] = fill[at % fill.size()];
      }
    }
    if (kernel_.has(Opcode::SYNC_ALL)) {
      run_in_step();
    } else {
      const int helpers =
          kernel_.cores > 1 && !needs_order() ? std::min(kernel_.cores, thread_count()) - 1 : 0;
      share_work(helpers, [&](bool is_caller) { work(is_caller); }, [&] { poll(); });
    }
    if (failure_) std::rethrow_exception(failure_);
    return overflowed_;
  }

 private:
  enum class State { ready, waiting, at_sync, done };

  struct Group {
    int number;
    Buffers buffers;
    CrossFlags flags;
    std::vector<Cursor> cursors;
    std::vector<State> states;
    std::vector<std::uint64_t> registers;
  };

  // Whether its sums or its text would otherwise differ from run to run.
  bool needs_order() const {
    using enum Opcode;
    return kernel_.is_recorded &&
           std::ranges::any_of(std::array{STORE_ATOMIC, PRINT, PRINT_REGISTER, DUMP_UB, DUMP_GM},
                               [&](Opcode opcode) { return kernel_.has(opcode); });
  }

  // All cores run up to their next SYNC_ALL, one after another, before any goes on.
  void run_in_step() {
    std::deque<std::vector<Line>> storages;
    std::vector<Group> groups;
    for (int core = 0; core < kernel_.cores; ++core) {
      groups.push_back(start(core, storages.emplace_back()));
    }
    for (bool goes_on = true; std::exchange(goes_on, false) && limit_ > 0;) {
      for (Group& group : groups) {
        advance(group, true);
        for (State& state : group.states) {
          if (state == State::at_sync) state = State::ready, goes_on = true;
        }
      }
    }
  }

  void work(bool is_caller) {
    thread_local std::vector<Line> storage;  // for all that the thread runs, to stay in cache
    for (int core; (core = next_core_++) < limit_;) {
      try {
        Group group = start(core, storage);
        advance(group, is_caller);
      } catch (...) {
        fail(core);
      }
      if (is_caller) poll();
    }
  }

  // Lower cores run on, so that the fault reported does not depend on the threads.
  void fail(int core) {
    const std::lock_guard lock(mutex_);
    if (core >= limit_) return;
    limit_ = core;
    failure_ = std::current_exception();
  }

  void poll() {
    if (!poll_ || limit_ < 0 || Clock::now() < next_poll_) return;
    try {
      poll_();
    } catch (...) {
      fail(-1);
    }
    next_poll_ = Clock::now() + kPollPeriod;
  }

  Group start(int number, std::vector<Line>& storage) const {
    const Buffers buffers(soc_, storage);
    std::vector<Cursor> cursors;
    cursors.reserve(kernel_.group.size());
    for (const Kernel::Member& member : kernel_.group) {
      cursors.emplace_back(kernel_, number, member).give_sizes(sizes_);
      for (const Buffer& buffer : poisons_ ? kernel_.buffers : std::span<const Buffer>{}) {
        poison(buffers.memories(member.subcore)[int(buffer.memory)] + buffer.address,
               buffer.slots * buffer.slot_bytes);
      }
    }
    const std::size_t members = cursors.size();
    return {number,
            buffers,
            CrossFlags(members),
            std::move(cursors),
            std::vector(members, State::ready),
            std::vector<std::uint64_t>(members * kScalarRegisters)};
  }

  // The members take turns, each running until it must wait for another.
  void advance(Group& group, bool is_caller) {
    auto& [number, buffers, flags, cursors, states, registers] = group;
    bool overflowed = false;
    int64_t events = 0, before;
    do {
      before = events;
      for (std::size_t member = 0; member < cursors.size(); ++member) {
        Cursor& cursor = cursors[member];
        State& state = states[member];
        const Core core{cursor,
                        simd_,
                        tensors_,
                        buffers.memories(cursor.subcore()),
                        buffers.cube_scratch(),
                        {soc_.saturates && !is_wide_, is_wide_, &overflowed},
                        poisons_,
                        std::span(registers).subspan(member * kScalarRegisters, kScalarRegisters)};
        while (state != State::done && state != State::at_sync) {
          if (state == State::waiting &&
              !flags.try_wait(member, cursor.instruction().param(Param::id)))
            break;
          state = step(cursor, core, flags, member);
          if (++events % kEventsBetweenChecks) continue;
          if (is_caller) poll();
          if (number >= limit_) return;
        }
      }
    } while (events > before);
    if (overflowed) overflowed_ = true;
    if (const auto stuck = std::ranges::find(states, State::waiting); stuck != states.end()) {
      const Cursor& cursor = cursors[stuck - states.begin()];
      cursor.fault(
          concat("is in a deadlock: nothing sets flag ", cursor.instruction().param(Param::id)));
    }
  }

  static State step(Cursor& cursor, const Core& core, CrossFlags& flags, int member) {
    const Cursor::Event event = cursor.next();
    if (event == Cursor::Event::end) return State::done;
    if (event == Cursor::Event::read) {
      const Operand& source = cursor.read_source();
      cursor.supply(std::min<long double>(value_of(source.dtype, core.data(source)), INT64_MAX));
    } else if (event == Cursor::Event::instruction) {
      const Instruction& instruction = cursor.instruction();
      if (instruction.opcode == Opcode::CROSS_WAIT) return State::waiting;
      if (instruction.opcode == Opcode::SYNC_ALL) return State::at_sync;
      if (instruction.opcode == Opcode::CROSS_SET) flags.set(member, instruction.param(Param::id));
      execute(core, instruction);
    }
    return State::ready;
  }

  const Kernel& kernel_;
  const Soc& soc_;
  const std::span<std::byte* const> tensors_;
  void (*const poll_)();
  const bool is_wide_;
  const std::span<const int64_t> sizes_;
  const Simd& simd_ = choose_simd();
  const bool poisons_ = poison_mode() || kernel_.is_recorded;
  Clock::time_point next_poll_ = Clock::now() + kPollPeriod;
  std::atomic<int> next_core_ = 0;
  std::atomic<int> limit_;  // cores from this one on need not run
  std::atomic<bool> overflowed_ = false;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace

bool launch(const Kernel& kernel, const Soc& soc, std::span<std::byte* const> tensors,
            void (*poll)(), bool is_wide, std::span<const std::int64_t> sizes) {
  if (tensors.size() != kernel.tensors.size()) {
    throw Error(concat("Kernel ", kernel.name, " takes ", kernel.tensors.size(), " tensors, not ",
                       tensors.size(), "."));
  }
  if (sizes.size() > kernel.sizes.size()) {
    throw Error(concat("Kernel ", kernel.name, " is given too many sizes."));
  }
  return !kernel.group.empty() && Launch(kernel, soc, tensors, poll, is_wide, sizes).run();
}

bool poison_mode() {
  const char* setting = std::getenv("TVM_ASCEND_POISON");
  return setting && std::string_view(setting) == "1";
}

// All ones is a NaN in every float type.
void poison(std::byte* memory, std::size_t bytes) { std::fill_n(memory, bytes, std::byte{0xff}); }

}  // namespace ascend
