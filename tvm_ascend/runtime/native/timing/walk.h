// Runs the queues, flags and barriers of one core number: a core, or a cube core with its vector
// cores. What an instruction does, and what "when" means, is up to a model.
//
// A model has a `Stamp`, which is a time or a set of finished instructions, and:
//   join(stamp, other)          makes `stamp` no earlier than `other`
//   Work prepare(lane, stream)  sees each instruction that has operands, in program order
//   issue(scalar, work, stream) charges the scalar unit; `work` is null for a flag or barrier
//   bool start(lane, work, op)  updates the lane's stamps; if false, the model calls finish() later
//   Stamp mark(lane)            a stamp that only what follows this point can be later than
//   bool follows(stamp, mark)
//   kStalls                     whether a full queue, and a set on a busy pipe, count as waiting
#pragma once

#include <array>
#include <bit>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "errors.h"
#include "stream.h"

namespace ascend::timing {

inline constexpr int kPipes = int(Pipe::ALL), kMaxMembers = 3, kLanes = kPipes * kMaxMembers;

// One pipe of one member.
template <typename Stamp>
struct Lane {
  int core, number;
  Stamp ready{};  // when its next instruction may start
  Stamp done{};   // when all that it has started is complete

  int member() const { return number / kPipes; }
  Pipe pipe() const { return Pipe(number % kPipes); }
};

// Such as "TADD at elementwise.py:40". A null `op` is a load by the scalar unit.
inline std::string describe(const Op* op) {
  if (!op) return "a scalar load";
  return concat(op->spec->mnemonic, op->source.empty() ? "" : " at ", op->source);
}

// Such as "vector core 3.1".
inline std::string describe(const Kernel& kernel, int core, int member) {
  const auto [program, subcore] = kernel.group[member];
  const std::string& unit = kernel.programs[program].unit;
  return concat(unit == "core" ? "" : unit + " ", "core ", core,
                member > 0 ? concat(".", subcore) : "");
}

template <typename Model>
class Walk {
 public:
  using Stamp = typename Model::Stamp;
  using Work = typename Model::Work;

  Walk(const Kernel& kernel, int core, Sampling sampling, Model& model)
      : kernel_(kernel), core_(core), model_(model), queues_(kernel.group.size() * kPipes) {
    if (kernel.group.size() > kMaxMembers) {
      throw Error("The timing model knows at most two vector cores beside a cube core.");
    }
    for (const Kernel::Member member : kernel.group) {
      runnable_ |= 1u << (streams_.size() * kPipes);
      streams_.emplace_back(kernel, core, member, sampling);
    }
    for (int i = 0; i < std::ssize(queues_); ++i) queues_[i].lane = {core, i};
  }

  int lanes() const { return queues_.size(); }
  Lane<Stamp>& lane(int number) { return queues_[number].lane; }

  // Goes on until every lane has ended, or waits for a flag or for the model.
  void run() {
    while (runnable_) {
      const int number = std::bit_width(runnable_) - 1;
      runnable_ &= ~(1u << number);
      drain(queues_[number]);
      if (number % kPipes == 0) issue(number / kPipes);
    }
  }

  // The work that the model held back on this lane, and its end.
  const Work& held(int number) const { return queues_[number].front().work; }
  void finish(int number) {
    queues_[number].held = false;
    pop(queues_[number]);
    runnable_ |= 1u << number;
    run();
  }

  // Once nothing is held back: throws if the core is stuck, or leaves a flag raised.
  void check_end() const {
    std::string stuck;
    for (const Queue& queue : queues_) {
      if (queue.size == 0 || queue.front().kind == Kind::barrier) continue;
      stuck += concat(stuck.empty() ? "" : "; ", name_of(queue.lane.pipe()), " of ",
                      describe(kernel_, core_, queue.lane.member()), " is stuck in ",
                      explain(queue.front()));
    }
    if (!stuck.empty())
      throw KernelError(concat("Kernel ", kernel_.name, ": deadlock. ", stuck, "."));
    for (const auto& [key, flag] : flags_) {
      if (flag.sets > flag.waits) {
        fault(flag.setter, concat(explain(flag.last_set), " is left raised when the kernel ends"));
      }
    }
  }

 private:
  enum class Kind : std::uint8_t { work, set, wait, barrier, cross_set, cross_wait };

  struct Control {
    Kind kind;
    Pipe source, target;
    int id;
    const Op* op;
  };

  // A flag between pipes, or one direction of a counter between a cube core and a vector core.
  struct Flag {
    std::int64_t sets = 0, waits = 0;
    std::vector<Stamp> raised, lowered;  // rings, as long as the most sets that may be unanswered
    int setter = 0;
    Control last_set{};
  };

  struct Entry : Control {
    Flag* flag;
    Stamp issued;
    Work work;
  };

  struct Queue {
    static constexpr int kSlots = kQueueDepth + 1;  // the last is the stalled scalar unit's

    Lane<Stamp> lane;
    std::unique_ptr<Entry[]> slots;
    int head = 0, size = 0;
    bool held = false, wrapped = false;

    Entry& front() const { return slots[head]; }
  };

  void issue(int member) {
    Stream& stream = streams_[member];
    Queue& scalar = queues_[member * kPipes];
    while (scalar.size == 0 && !(full_ >> member & 1) && stream.next()) {
      const Control control = decode(stream);
      const Pipe pipe = control.kind == Kind::wait ? control.target : control.source;
      Queue& queue = queues_[member * kPipes + (pipe == Pipe::ALL ? 0 : int(pipe))];
      if (!queue.slots) queue.slots = std::make_unique_for_overwrite<Entry[]>(Queue::kSlots);
      const int position = queue.head + queue.size++;
      Entry& entry = queue.slots[position - (position >= Queue::kSlots ? Queue::kSlots : 0)];
      // A slot that was used before holds the time at which it came free.
      if (Model::kStalls && queue.wrapped) Model::join(scalar.lane.ready, entry.issued);
      queue.wrapped |= position >= kQueueDepth;
      static_cast<Control&>(entry) = control;
      if (control.kind == Kind::work) entry.work = model_.prepare(queue.lane, stream);
      if (control.kind == Kind::set || control.kind == Kind::wait) {
        entry.flag = &pipe_flag(member, control);
      }
      model_.issue(scalar.lane, control.kind == Kind::work ? &entry.work : nullptr, stream);
      entry.issued = scalar.lane.ready;
      if (queue.size == 1) drain(queue);
      if (queue.size == Queue::kSlots) full_ |= 1u << member;
      if (runnable_) {  // so that queues stay short
        runnable_ |= 1u << (member * kPipes);
        return;
      }
    }
  }

  Control decode(const Stream& stream) const {
    if (stream.at_load()) return {Kind::work, Pipe::S, Pipe::S, 0, nullptr};
    const Instruction& in = stream.cursor().instruction();
    const auto pipe = [&](Param name) {
      const Pipe chosen = in.choice<Pipe>(name);
      if (chosen == Pipe::ALL && in.opcode != Opcode::BARRIER) stream.cursor().fault("names ALL");
      return chosen;
    };
    const std::int64_t id = in.param(Param::id);
    switch (in.opcode) {
      case Opcode::SET_FLAG:
      case Opcode::WAIT_FLAG:
        if (id >= kFlagIds) stream.cursor().fault(concat("has the id ", id));
        return {in.opcode == Opcode::SET_FLAG ? Kind::set : Kind::wait, pipe(Param::source),
                pipe(Param::target), int(id), in.op};
      case Opcode::BARRIER:
        return {Kind::barrier, pipe(Param::pipe), Pipe::S, 0, in.op};
      case Opcode::CROSS_SET:
        return {Kind::cross_set, pipe(Param::pipe), Pipe::S, int(id), in.op};
      case Opcode::CROSS_WAIT:
        return {Kind::cross_wait, Pipe::S, Pipe::S, int(id), in.op};
      default:
        return {Kind::work, in.spec().pipe, Pipe::S, 0, in.op};
    }
  }

  void drain(Queue& queue) {
    while (queue.size > 0 && !queue.held && step(queue, queue.front())) pop(queue);
  }

  void pop(Queue& queue) {
    const int member = queue.lane.member();
    if (queue.lane.pipe() == Pipe::S) Model::join(queue.lane.ready, queue.lane.done);
    if (++queue.head == Queue::kSlots) queue.head = 0;
    const bool was_full = queue.size-- == Queue::kSlots;
    if (was_full) full_ &= ~(1u << member);
    // The scalar unit may be waiting for room, or in a barrier for all pipes to empty.
    if (was_full || (queue.size == 0 && queues_[member * kPipes].size > 0)) {
      runnable_ |= 1u << (member * kPipes);
    }
  }

  // False if the entry has to wait.
  bool step(Queue& queue, Entry& entry) {
    Lane<Stamp>& lane = queue.lane;
    const int member = lane.member();
    Model::join(lane.ready, entry.issued);
    if (Model::kStalls) entry.issued = lane.ready;
    switch (entry.kind) {
      case Kind::work:
        queue.held = !model_.start(lane, entry.work, entry.op);
        return !queue.held;
      case Kind::barrier:
        return barrier(lane, entry.source);
      case Kind::set:
        raise(lane, entry, *entry.flag, member * kPipes + int(entry.target));
        return true;
      case Kind::wait:
        if (entry.flag->sets == entry.flag->waits) return false;
        lower(lane, *entry.flag);
        return true;
      case Kind::cross_set:
        for (const int peer : peers(member)) {
          raise(lane, entry, counter(member, peer, entry.id), peer * kPipes);
        }
        return true;
      case Kind::cross_wait:
        for (const int peer : peers(member)) {
          if (const Flag& flag = counter(peer, member, entry.id); flag.sets == flag.waits) {
            return false;
          }
        }
        for (const int peer : peers(member)) lower(lane, counter(peer, member, entry.id));
        return true;
    }
    return true;
  }

  bool barrier(Lane<Stamp>& lane, Pipe pipe) {
    if (pipe == Pipe::ALL) {
      const auto others = std::span(queues_).subspan(lane.number + 1, kPipes - 1);
      for (const Queue& other : others) {
        if (other.size > 0) return false;
      }
      for (const Queue& other : others) {
        Model::join(lane.ready, other.lane.ready);
        Model::join(lane.ready, other.lane.done);
      }
    }
    Model::join(lane.ready, lane.done);
    return true;
  }

  void raise(Lane<Stamp>& lane, const Control& control, Flag& flag, int waiter) {
    Stamp signal = lane.ready;
    Model::join(signal, lane.done);
    if (Model::kStalls) lane.ready = signal;
    const std::int64_t room = flag.raised.size(), slot = room == 1 ? 0 : flag.sets % room;
    if (flag.sets - flag.waits == room ||
        !(is_counted(control) || Model::follows(signal, flag.lowered[slot]))) {
      fault(lane.member(), room == 1 ? explain(control) + " can be set twice with no wait between"
                                     : concat(explain(control), " can be set more than ", room,
                                              " times with no answer, which hangs the core"));
    }
    flag.raised[slot] = signal;
    ++flag.sets;
    flag.setter = lane.member();
    flag.last_set = control;
    if (waiter < lanes() && queues_[waiter].size > 0) runnable_ |= 1u << waiter;
  }

  void lower(Lane<Stamp>& lane, Flag& flag) {
    const std::int64_t room = flag.raised.size(), slot = room == 1 ? 0 : flag.waits % room;
    Model::join(lane.ready, flag.raised[slot]);
    flag.lowered[slot] = model_.mark(lane);
    ++flag.waits;
  }

  // A core that runs alone still has a peer to name, which never answers.
  std::span<const int> peers(int member) const {
    static constexpr int kMembers[kMaxMembers] = {0, 1, 2};
    if (member > 0) return {kMembers, 1};
    return {kMembers + 1, std::max<std::size_t>(streams_.size() - 1, 1)};
  }

  // The vendor's queues set a flag again once its wait is issued, though that may not have run yet.
  // So in a recorded kernel, whose sets and waits alternate in program order, a flag counts.
  bool is_counted(const Control& control) const {
    return kernel_.is_recorded && control.kind != Kind::cross_set;
  }

  Flag& pipe_flag(int member, const Control& control) {
    const int pipes = (member * kPipes + int(control.source)) * kPipes + int(control.target);
    const int key = pipes * kFlagIds + control.id;
    if (!known_[key]) known_[key] = &find(key, is_counted(control) ? Queue::kSlots + 1 : 1);
    return *known_[key];
  }

  Flag& counter(int from, int to, int id) {
    return find(-1 - ((from * kMaxMembers + to) * kCrossCoreFlagIds + id), kMaxUnansweredSets);
  }

  Flag& find(int key, int room) {
    Flag& flag = flags_[key];
    flag.raised.resize(room);
    flag.lowered.resize(room);
    return flag;
  }

  static std::string explain(const Control& control) {
    if (control.kind == Kind::cross_set || control.kind == Kind::cross_wait) {
      return concat(describe(control.op), " (cross-core flag ", control.id, ")");
    }
    return concat(describe(control.op), " (flag ", control.id, " from ", name_of(control.source),
                  " to ", name_of(control.target), ")");
  }

  [[noreturn]] void fault(int member, const std::string& reason) const {
    throw KernelError(
        concat("Kernel ", kernel_.name, ", ", describe(kernel_, core_, member), ": ", reason, "."));
  }

  const Kernel& kernel_;
  int core_;
  Model& model_;
  std::vector<Stream> streams_;
  std::vector<Queue> queues_;
  std::map<int, Flag> flags_;
  std::array<Flag*, kLanes * kPipes * kFlagIds> known_{};
  unsigned runnable_ = 0, full_ = 0;  // a bit for each lane, and for each member
};

}  // namespace ascend::timing
