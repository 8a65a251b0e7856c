// Checks a kernel for races and deadlocks: each distinct core once, then the cores against each
// other.
#include <tvm/ffi/reflection/registry.h>

#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "boundary.h"
#include "races.h"

namespace ascend::timing {
namespace {

using std::int64_t, std::uint64_t;

// Compared between cores; each core's first ones.
constexpr int64_t kMaxRuns = 1 << 16, kMaxRecordedRuns = 1 << 21;

// Contiguous bytes that a core touches in an output or a workspace.
struct Run {
  int tensor;
  int64_t begin, end;
  int core, member;
  bool writes;
  const Op* op;
  int phase;  // how many SYNC_ALL come before it
};

// Digests all of a core's instructions that bears on races, and lists its runs.
uint64_t survey(const Kernel& kernel, int core, Sampling sampling, std::vector<Run>& runs,
                bool& is_cut) {
  uint64_t digest = 0;
  const auto mix = [&](uint64_t value) {
    digest = (std::rotl(digest, 23) ^ value) * 0x9E3779B97F4A7C15;
  };
  std::vector<int64_t> origins(kernel.tensors.size(), -1);
  for (int member = 0; member < std::ssize(kernel.group); ++member) {
    const int64_t most = kernel.is_recorded ? kMaxRecordedRuns : kMaxRuns;
    const std::size_t limit = runs.size() + most / (kernel.cores * kernel.group.size());
    int phase = 0;
    for (Stream stream(kernel, core, kernel.group[member], sampling); stream.next();) {
      if (stream.at_load()) continue;
      const Instruction& instruction = stream.cursor().instruction();
      const InstructionSpec& spec = instruction.spec();
      phase += instruction.opcode == Opcode::SYNC_ALL;
      if (instruction.opcode == Opcode::DUMP_GM) continue;
      mix(instruction.op - stream.cursor().program().ops.data());
      for (const ParamSpec& param : spec.params) mix(instruction.param(param.param));
      for (std::size_t i = 0; i < spec.operands.size(); ++i) {
        const Operand& operand = instruction.operands[i];
        mix(uint64_t(operand.rows) << 32 ^ operand.cols);
        const int tensor = operand.code->owner;
        if (operand.memory != Memory::GM || kernel.is_recorded) mix(operand.address);
        if (operand.memory == Memory::GM && kernel.tensors[tensor].role != Role::input) {
          if (origins[tensor] < 0) origins[tensor] = operand.address;
          if (kernel.tensors[tensor].role == Role::workspace || spec.operands[i].reads) {
            mix(operand.address - origins[tensor]);
          }
          const Footprint footprint = footprint_of(operand);
          footprint.any_run([&](int64_t first) {
            if (runs.size() == limit) return is_cut = true;
            runs.push_back({tensor, first, first + footprint.run, core, member,
                            spec.operands[i].writes, instruction.op, phase});
            return false;
          });
        }
      }
    }
  }
  return digest;
}

// Only SYNC_ALL joins two core numbers. Between two of those, they may share only bytes that
// neither writes, or that both update atomically.
void compare_cores(const Kernel& kernel, std::vector<Run>& runs) {
  std::ranges::sort(runs, {},
                    [](const Run& run) { return std::tuple(run.phase, run.tensor, run.begin); });
  std::vector<Run> open;
  for (const Run& run : runs) {
    std::erase_if(open, [&](const Run& r) {
      return r.phase != run.phase || r.tensor != run.tensor || r.end <= run.begin;
    });
    bool covered = false;
    for (const Run& other : open) {
      if (other.core != run.core && (other.writes || run.writes) &&
          !(is_atomic(other.op) && is_atomic(run.op))) {
        throw KernelError(
            concat("Kernel ", kernel.name, ", ", describe(kernel, run.core, run.member),
                   ": race on ", kernel.tensors[run.tensor].name, ". ", describe(run.op),
                   run.writes ? " writes" : " reads", " byte ", run.begin, ", which ",
                   describe(other.op), " of ", describe(kernel, other.core, other.member),
                   other.writes ? " writes" : " reads", ", and nothing orders the two cores."));
      }
      covered |= other.core == run.core && other.writes == run.writes &&
                 is_atomic(other.op) == is_atomic(run.op) && other.end >= run.end;
    }
    if (!covered) open.push_back(run);
  }
}

// Whether all cores only store the same values in the same places, which no order can change. That
// is so if they run the same instructions on the inputs alone.
bool stores_alike(const Kernel& kernel, std::size_t distinct_cores, const std::vector<Run>& runs) {
  return kernel.is_recorded && distinct_cores == 1 &&
         std::ranges::all_of(runs, [](const Run& run) { return run.writes && !is_atomic(run.op); });
}

// Gives a warning, or an empty text.
std::string check(const Kernel& kernel, const Soc& soc, Sampling sampling) {
  std::string warning;
  bool is_cut = false;
  std::unordered_set<uint64_t> seen;
  std::vector<Run> runs;
  for (int core = 0; core < kernel.cores && !kernel.group.empty(); ++core) {
    if (!seen.insert(survey(kernel, core, sampling, runs, is_cut)).second) continue;
    RaceFinder finder(kernel, soc);
    Walk walk(kernel, core, sampling, finder);
    walk.run();
    walk.check_end();
    if (warning.empty()) warning = finder.warning();
  }
  // Addresses that come from data are not known here.
  const auto loads = [](const Program& program) { return !program.reads.empty(); };
  if (std::ranges::none_of(kernel.programs, loads) && !stores_alike(kernel, seen.size(), runs)) {
    compare_cores(kernel, runs);
  }
  if (is_cut && kernel.is_recorded && kernel.cores > 1) {
    warning += concat(warning.empty() ? "" : " ", "Kernel ", kernel.name, " has more than ",
                      kMaxRecordedRuns,
                      " runs of bytes in its results, so races between its cores are sought only "
                      "in each core's first ones.");
  }
  return warning;
}

std::string check_kernel(const std::string& image, const std::string& soc_text, int64_t budget) {
  return reporting_errors([&] {
    const Soc soc = load_soc(soc_text);
    const Kernel kernel = load_kernel(image, soc);
    return with_sampling(kernel, budget,
                         [&](Sampling sampling) { return check(kernel, soc, sampling); });
  });
}

}  // namespace

TVM_FFI_STATIC_INIT_BLOCK() {
  tvm::ffi::reflection::GlobalDef().def("ascend.check_kernel", check_kernel);
}

}  // namespace ascend::timing
