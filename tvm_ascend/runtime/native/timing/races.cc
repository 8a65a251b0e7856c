#include "races.h"

#include <algorithm>
#include <cstring>

namespace ascend::timing {
namespace {

using std::int64_t;

// How many of a lane's latest accesses are compared with a new one. A pipe itself has far fewer
// instructions in flight.
constexpr std::size_t kDepthInOwnLane = 2 * kQueueDepth, kDepth = 1024;

}  // namespace

RaceFinder::RaceFinder(const Kernel& kernel, const Soc& soc)
    : kernel_(kernel), soc_(soc), histories_(kMaxMembers * kMemoryCount + kernel.tensors.size()) {}

void RaceFinder::join(Stamp& stamp, const Stamp& other) {
  for (int i = 0; i < kLanes; ++i) stamp[i] = std::max(stamp[i], other[i]);
}

bool RaceFinder::follows(const Stamp& stamp, const Stamp& mark) {
  return std::ranges::equal(stamp, mark, std::ranges::greater_equal());
}

RaceFinder::Stamp RaceFinder::mark(Lane<Stamp>& lane) {
  Stamp stamp{};
  stamp[lane.number] = ++lane.done[lane.number];
  return stamp;
}

RaceFinder::Work RaceFinder::prepare(const Lane<Stamp>& lane, const Stream& stream) {
  Work work;
  work.count = 0;
  work.outlasts_latency = false;
  if (stream.at_load()) {
    const Operand& source = stream.cursor().read_source();
    work.accesses[work.count++] = {footprint_of(source), source.code, false};
    return work;
  }
  const Instruction& instruction = stream.cursor().instruction();
  // A dump waits for all pipes on the chip. Here it must not hide a race by doing so.
  if (instruction.opcode == Opcode::DUMP_UB || instruction.opcode == Opcode::DUMP_GM) return work;
  for (const OperandSpec& spec : instruction.spec().operands) {
    const int i = work.count++;
    work.accesses[i] = {footprint_of(instruction, i), instruction.operands[i].code, spec.writes};
  }
  const Operand& result = instruction.operands[0];
  work.outlasts_latency =
      lane.pipe() == Pipe::M &&
      ceil_div(result.rows, kFractalRows) * ceil_div(result.cols, kFractalRows) >= kSafeFractals;
  track_contents(lane.member(), stream, work);
  return work;
}

// Computing on the unwritten padding of a tile is common and harmless. Reading nothing but such
// bytes is a fault, and so is storing any of them, but for the vendor's habit of storing one result
// with the blocks that follow it.
void RaceFinder::track_contents(int member, const Stream& stream, const Work& work) {
  const Instruction& instruction = stream.cursor().instruction();
  for (int i = work.count - 1; i >= 0; --i) {  // the result comes first, and is written last
    const OperandSpec& spec = instruction.spec().operands[i];
    if (spec.memory == Memory::GM || spec.scratch) continue;
    std::vector<std::uint8_t>& blocks = written_[member][int(spec.memory)];
    blocks.resize(ceil_div(soc_.capacity(spec.memory), kBlockBytes));
    const Footprint& footprint = work.accesses[i].footprint;
    const auto blocks_at = [&](int64_t first) {
      const int64_t end =
          std::min<int64_t>(ceil_div(first + footprint.run, kBlockBytes), std::ssize(blocks));
      const int64_t begin = std::min(first / kBlockBytes, end);
      return std::span(blocks).subspan(begin, end - begin);
    };
    const auto any_is = [&](int state) {
      return footprint.any_run([&](int64_t first) {
        const auto run = blocks_at(first);
        return std::memchr(run.data(), state, run.size()) != nullptr;
      });
    };
    const bool stores = instruction.opcode == Opcode::STORE_UB || is_atomic(instruction.op);
    if (spec.reads && (stores ? any_is(0) : !any_is(1))) {
      const std::string reason = concat("reads bytes of ", name_of_owner(*work.accesses[i].code),
                                        " that were never written");
      if (!kernel_.is_recorded || !any_is(1)) stream.cursor().fault(reason);
      warning_ =
          concat(stream.cursor().where(), " ", reason, ", so some of what it stores is undefined.");
    }
    if (spec.writes) {
      footprint.any_run([&](int64_t first) {
        std::ranges::fill(blocks_at(first), std::uint8_t{1});
        return false;
      });
    }
  }
}

bool RaceFinder::start(Lane<Stamp>& lane, const Work& work, const Op* op) {
  const auto is_input = [&](const Access& access) {
    return access.code->memory == Memory::GM &&
           kernel_.tensors[access.code->owner].role == Role::input;
  };
  const auto accesses = std::span(work.accesses, work.count);
  for (const Access& access : accesses) {
    if (!is_input(access)) compare(lane, work, access, op);
  }
  const std::uint32_t step = ++lane.done[lane.number];
  for (const Access& access : accesses) {
    if (is_input(access)) continue;
    std::vector<Past>& past = history_of(lane.member(), *access.code)[lane.number][access.writes];
    if (past.size() == 2 * kDepth) past.erase(past.begin(), past.begin() + kDepth);
    past.push_back({access.footprint, op, step});
  }
  return true;
}

void RaceFinder::compare(const Lane<Stamp>& lane, const Work& work, const Access& access,
                         const Op* op) {
  const History& history = history_of(lane.member(), *access.code);
  for (int other = 0; other < int(kernel_.group.size()) * kPipes; ++other) {
    const bool own = other == lane.number;
    if (own && work.outlasts_latency) continue;
    for (const bool wrote : {true, false}) {
      if (!wrote && !access.writes) continue;
      const std::vector<Past>& past = history[other][wrote];
      const auto last = past.rbegin() + std::min(past.size(), own ? kDepthInOwnLane : kDepth);
      for (auto it = past.rbegin(); it != last && it->step > lane.ready[other]; ++it) {
        if (!overlap(it->footprint, access.footprint)) continue;
        if (is_atomic(op) && is_atomic(it->op)) continue;
        const bool remote = other / kPipes != lane.member();
        throw KernelError(
            concat("Kernel ", kernel_.name, ", ", describe(kernel_, lane.core, lane.member()),
                   ": race on ", name_of_owner(*access.code), ". ", describe(op), " on ",
                   name_of(lane.pipe()), access.writes ? " writes" : " reads", " bytes that ",
                   describe(it->op), " on ", name_of(Pipe(other % kPipes)),
                   remote ? " of " + describe(kernel_, lane.core, other / kPipes) : "",
                   wrote ? " writes" : " reads", ", with no ",
                   own      ? "barrier"
                   : remote ? "cross-core flag"
                            : "flag",
                   " between them."));
      }
    }
  }
}

RaceFinder::History& RaceFinder::history_of(int member, const OperandCode& code) {
  auto& history = histories_[code.memory == Memory::GM ? kMaxMembers * kMemoryCount + code.owner
                                                       : member * kMemoryCount + int(code.memory)];
  if (!history) history = std::make_unique<History>();
  return *history;
}

const std::string& RaceFinder::name_of_owner(const OperandCode& code) const {
  return code.memory == Memory::GM ? kernel_.tensors[code.owner].name
                                   : kernel_.buffers[code.owner].name;
}

}  // namespace ascend::timing
