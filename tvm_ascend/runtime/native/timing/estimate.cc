// Estimates a kernel's time. Each core runs ahead until its pipes wait for global memory, which
// then serves the earliest copy of all.
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/map.h>
#include <tvm/ffi/reflection/registry.h>

#include <algorithm>
#include <deque>
#include <queue>
#include <utility>

#include "boundary.h"
#include "memory_system.h"
#include "walk.h"

namespace ascend::timing {
namespace {

namespace ffi = tvm::ffi;
using std::int64_t;

struct Request {
  std::vector<double> resident;
  double dirty;
  int64_t most_events;  // of a timeline; the walk stops once it has them
};

class Stopwatch {
 public:
  using Stamp = double;  // cycles since the launch reached the cores

  struct Work {
    Cost cost;
    double weight;
    const Op* op;
  };

  static constexpr bool kStalls = true;

  Stopwatch(const Kernel& kernel, const Constants& constants, const Request& request)
      : kernel_(kernel),
        c_(constants),
        memory_(kernel, constants, request.resident, request.dirty),
        accounts_(kernel.cores),
        events_left_(request.most_events) {}

  static void join(Stamp& stamp, Stamp other) { stamp = std::max(stamp, other); }
  static bool follows(Stamp, Stamp) { return true; }
  static Stamp mark(const Lane<Stamp>&) { return 0; }

  Work prepare(const Lane<Stamp>&, const Stream& stream) const {
    const Cursor& cursor = stream.cursor();
    if (stream.at_load()) return {cost_of_load(cursor.read_source(), c_), stream.weight(), nullptr};
    return {cost_of(cursor.instruction(), c_), stream.weight(), cursor.instruction().op};
  }

  // A pipe starts on the first of the chip's instructions while the rest are issued.
  void issue(Lane<Stamp>& scalar, const Work* work, const Stream& stream) {
    Account& account = accounts_[scalar.core][scalar.number];
    const double cycles = work ? work->cost.issue : c_.flag_issue_cycles;
    const double first = std::min(cycles, c_.issue_cycles);
    const double arithmetic = stream.arithmetic() * c_.arithmetic_cycles;
    scalar.ready = std::max(scalar.ready, account.issuing_until) + arithmetic + first;
    account.issuing_until = scalar.ready + (cycles - first);
    account.busy += (arithmetic + cycles) * stream.weight();
  }

  bool start(Lane<Stamp>& lane, const Work& work, const Op* op) {
    if (op && op->spec->opcode == Opcode::SYNC_ALL) {
      at_sync_.push_back({lane.ready, lane.core, lane.number});
      return false;
    }
    if (work.cost.transfer.tensor >= 0) {
      waiting_.push({lane.ready, lane.core, lane.number});
      return false;
    }
    occupy(lane, work, lane.ready + work.cost.cycles, work.cost.latency);
    return true;
  }

  ffi::Map<ffi::String, ffi::Any> run(Sampling sampling) {
    std::deque<Walk<Stopwatch>> walks;
    for (int core = 0; core < kernel_.cores && !kernel_.group.empty(); ++core) {
      Walk<Stopwatch>& walk = walks.emplace_back(kernel_, core, sampling, *this);
      for (int member = 0; member < std::ssize(kernel_.group); ++member) {
        walk.lane(member * kPipes).ready = started(core * kernel_.group.size() + member + 1);
        accounts_[core][member * kPipes].busy = c_.setup_cycles;
      }
      walk.run();
    }
    while (!waiting_.empty() || !at_sync_.empty()) {
      if (waiting_.empty()) {
        release(walks);
        continue;
      }
      if (std::ssize(events_) > 0 && events_left_ == 0) return {{"events", events_}};
      const auto [start, core, number] = waiting_.top();
      waiting_.pop();
      const Work& work = walks[core].held(number);
      auto [end, latency] = memory_.serve(start, work.cost, work.weight);
      const int tensor = work.cost.transfer.tensor;
      if (accounts_[core][number].is_first_use(tensor)) end += memory_.first_use(tensor);
      occupy(walks[core].lane(number), work, end, latency);
      walks[core].finish(number);
    }
    // A floor, which only extrapolation could undercut.
    double cycles = started(1) + memory_.busy_cycles();
    for (int core = 0; core < std::ssize(walks); ++core) {
      walks[core].check_end();
      double end = 0, left_out = 0;
      for (int number = 0; number < walks[core].lanes(); ++number) {
        end = std::max({end, walks[core].lane(number).ready, walks[core].lane(number).done});
        left_out = std::max(left_out, accounts_[core][number].left_out);
      }
      cycles = std::max(cycles, end + left_out);
    }
    return report(cycles, sampling);
  }

 private:
  struct Account {
    double busy = 0;
    double left_out = 0;  // the time of the iterations that were not walked, as this lane saw it
    double issuing_until = 0;
    std::vector<bool> used;  // by tensor

    bool is_first_use(std::size_t tensor) {
      if (tensor >= used.size()) used.resize(tensor + 1);
      const bool is_first = !used[tensor];
      used[tensor] = true;
      return is_first;
    }
  };

  struct Waiting {
    double start;
    int core, number;

    bool operator<(const Waiting& other) const {
      return std::tie(start, core, number) > std::tie(other.start, other.core, other.number);
    }
  };

  // Every core that has not ended is at a SYNC_ALL.
  void release(std::deque<Walk<Stopwatch>>& walks) {
    const Stamp last = std::ranges::max(at_sync_, {}, &Waiting::start).start;
    for (const auto [start, core, number] : std::exchange(at_sync_, {})) {
      const Work& work = walks[core].held(number);
      occupy(walks[core].lane(number), work, last + work.cost.cycles, 0);
      walks[core].finish(number);
    }
  }

  void occupy(Lane<Stamp>& lane, const Work& work, double end, double latency) {
    Account& account = accounts_[lane.core][lane.number];
    const double begin = std::max(lane.ready, lane.done);
    const double done = std::max(end + latency, lane.done);
    account.busy += (done - begin) * work.weight;
    account.left_out += (done - lane.done) * (work.weight - 1);
    if (events_left_ > 0) {
      --events_left_;
      const std::string_view name = work.op ? work.op->spec->mnemonic : "load";
      events_.push_back(ffi::Array<ffi::Any>{describe(kernel_, lane.core, lane.member()),
                                             std::string(name_of(lane.pipe())), std::string(name),
                                             work.op ? work.op->source : "", as_us(begin),
                                             (done - begin) / c_.clock_mhz});
    }
    lane.ready = end;
    lane.done = done;
  }

  // When so many cores have set themselves up. They start in turn, and the first work meanwhile.
  Stamp started(int cores) const {
    return cores * c_.launch_us_per_core * c_.clock_mhz + c_.setup_cycles;
  }

  double as_us(Stamp stamp) const { return c_.launch_us + stamp / c_.clock_mhz; }

  ffi::Map<ffi::String, ffi::Any> report(double cycles, Sampling sampling) const {
    ffi::Array<ffi::Any> pipes;  // unit, pipe, and its busy time on an average core
    for (int program = 0; program < std::ssize(kernel_.programs); ++program) {
      for (int pipe = 0; pipe < kPipes; ++pipe) {
        double busy = 0, count = 0;
        for (int member = 0; member < std::ssize(kernel_.group); ++member) {
          if (kernel_.group[member].program != program) continue;
          for (const auto& accounts : accounts_) busy += accounts[member * kPipes + pipe].busy;
          count += kernel_.cores;
        }
        if (busy == 0) continue;
        pipes.push_back(ffi::Array<ffi::Any>{kernel_.programs[program].unit,
                                             std::string(name_of(Pipe(pipe))),
                                             busy / count / c_.clock_mhz});
      }
    }
    ffi::Array<double> moved;
    for (int i = 0; i < std::ssize(kernel_.tensors); ++i) moved.push_back(memory_.moved_bytes(i));
    return {{"launch_us", as_us(started(kernel_.cores * kernel_.group.size()))},
            {"time_us", as_us(cycles)},
            {"pipes", pipes},
            {"moved_bytes", moved},
            {"memory_bytes", memory_.memory_bytes()},
            {"cube_depth", deepest_product()},
            {"extrapolated", !sampling.is_full()},
            {"events", events_}};
  }

  int deepest_product() const {
    int depth = 0;
    for (const Program& program : kernel_.programs) {
      for (const Op& op : program.ops) {
        if (op.spec->pipe == Pipe::M) depth = std::max(depth, cube_depth(op.operands[1].dtype));
      }
    }
    return depth;
  }

  const Kernel& kernel_;
  const Constants& c_;
  MemorySystem memory_;
  std::vector<std::array<Account, kLanes>> accounts_;
  std::priority_queue<Waiting> waiting_;
  std::vector<Waiting> at_sync_;
  int64_t events_left_;
  ffi::Array<ffi::Any> events_;
};

auto estimate_kernel(const std::string& image, const std::string& soc_text,
                     const ffi::Array<double>& resident, double dirty, int64_t budget,
                     int64_t most_events) {
  return reporting_errors([&] {
    const Soc soc = load_soc(soc_text);
    const Kernel kernel = load_kernel(image, soc);
    const Constants constants(soc);
    const Request request{{resident.begin(), resident.end()}, dirty, most_events};
    return with_sampling(kernel, budget, [&](Sampling sampling) {
      return Stopwatch(kernel, constants, request).run(sampling);
    });
  });
}

}  // namespace

TVM_FFI_STATIC_INIT_BLOCK() {
  ffi::reflection::GlobalDef().def("ascend.estimate_kernel", estimate_kernel);
}

}  // namespace ascend::timing
