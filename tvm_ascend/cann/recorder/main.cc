// Runs the kernel once for each block, and answers with the programs of the cores.
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>

#include "coverage.h"
#include "sync.h"

namespace tvm_ascend::kernel {
namespace {

void OnSignal(int number, siginfo_t* info, void*) {
  const GlobalTensor* tensor = TensorAt(reinterpret_cast<int64_t>(info->si_addr));
  if (number == SIGSEGV && tensor) {
    FailLaunch(concat("it reaches ", tensor->name, " through a plain pointer",
                      caller.file ? concat(", after ", caller.Where()) : "",
                      ". That is not supported: use GetValue and SetValue of a GlobalTensor"));
  }
  if (caller.file) {
    dprintf(STDERR_FILENO, "It was in block %ld. Its last call was %s at %s:%d.\n", block.index,
            caller.name, caller.file, caller.line);
  }
  raise(number);
}

void CatchSignals() {
  static char room[1 << 16];  // the kernel may have used up its stack
  const stack_t stack{room, 0, sizeof room};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTERM}) {
    sigaction(number, &action, nullptr);
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

class Runner {
 public:
  Runner(void (*run)(uint8_t**), std::span<char> statics)
      : run_(run), statics_(statics), initial_(statics.begin(), statics.end()) {
    for (Value& argument : launch.arguments) {
      arguments_.push_back(argument.tag == Value::kBytes
                               ? reinterpret_cast<uint8_t*>(argument.text.data())
                               : reinterpret_cast<uint8_t*>(argument.number));
    }
  }

  // On the chip each block starts with the program's variables as they were loaded.
  void Run(Cores unit, int64_t index, int64_t subcore, int64_t core, Program& program) {
    block = {unit, index, subcore, core, &program, block.serial + 1};
    if (index != core) Barrier(Pipe::ALL);
    std::ranges::copy(initial_, statics_.begin());
    run_(arguments_.data());
    AwaitMatmul();
    CloseQueues();
    CheckFlags();
  }

 private:
  void (*run_)(uint8_t**);
  std::span<char> statics_;
  std::vector<char> initial_;
  std::vector<uint8_t*> arguments_;
};

// A trial that ends has found no work for its unit.
void Try(Runner& runner) {
  Program program;
  const bool is_cube = launch.basis == Basis::tries_cube;
  runner.Run(is_cube ? Cores::cube : Cores::vector, 0, 0, 0, program);
  RecordAgain(is_cube ? Cores::vector : Cores::cube, Basis::inferred);
}

// With more blocks than cores, a core runs its blocks one after another.
Value Record(Runner& runner) {
  const Chip& chip = launch.chip;
  const bool is_mixed = launch.cores == Cores::mix;
  const int64_t cores =
      std::min(launch.blocks, launch.cores == Cores::vector ? chip.vector_cores : chip.cube_cores);
  const int64_t subcores = is_mixed ? chip.vector_cores / chip.cube_cores : 0;
  std::vector<Programs> all(subcores + 1);
  for (int64_t core = 0; core < cores; ++core) {
    std::vector<Program> programs(subcores + 1);
    for (int64_t index = core; index < launch.blocks; index += cores) {
      for (int64_t subcore = 0; subcore < subcores; ++subcore) {
        runner.Run(Cores::vector, index, subcore, core, programs[subcore]);
      }
      runner.Run(is_mixed ? Cores::cube : launch.cores, index, 0, core, programs.back());
      FinishMatmuls(programs);
    }
    block.program = nullptr;
    for (std::size_t member = 0; member < all.size(); ++member) all[member].Add(programs[member]);
  }
  CheckCoverage();
  return List("kernel", cores, all, DescribeForms(), DescribeBuffers(), DescribeTensors(),
              Warnings());
}

}  // namespace

int Main(char** words, void (*run)(uint8_t**), char* statics, char* statics_end) {
  ReadRequest(words[1], words[2]);
  CatchSignals();
  Runner runner(run, {statics, statics_end});
  if (launch.basis == Basis::tries_cube || launch.basis == Basis::tries_vector) Try(runner);
  Answer(Record(runner));
}

}  // namespace tvm_ascend::kernel
