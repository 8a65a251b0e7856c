#include "sync.h"

#include <array>
#include <map>

#include "coverage.h"

namespace tvm_ascend::kernel {
namespace {

using ascend::kFlagIds, ascend::kPipeCount;

// The bytes of UB, and the whole tensors, that some instructions read and write.
struct Accesses {
  Intervals read, written;

  bool Conflict(Span span, bool writes) const {
    return written.Overlaps(span) || (writes && read.Overlaps(span));
  }
};

struct Flag {
  std::optional<Caller> raiser;
  bool is_held = false;  // by a queue, or through AllocEventID
};

struct State {
  std::map<std::pair<Pipe, Pipe>, std::array<Flag, kFlagIds>> flags;
  Accesses since_barrier;  // of the vector unit
  Accesses ahead_of_scalar[kPipeCount];
  int64_t latest_call = 0;
};

PerBlock<State> state;

bool HasPipe(Pipe pipe) {
  const bool is_of_cube = pipe == Pipe::M || pipe == Pipe::MTE1 || pipe == Pipe::FIX;
  return block.unit != (is_of_cube ? Cores::vector : Cores::cube) ||
         (!is_of_cube && pipe != Pipe::V);
}

Flag& FlagOf(Pipe source, Pipe target, int id) {
  if (id < 0 || id >= kFlagIds)
    Fail("the event id is ", id, ", and ids run from 0 to ", kFlagIds - 1);
  return state->flags[{source, target}][id];
}

std::string Describe(Pipe source, Pipe target, int id) {
  return concat("the event ", NameOf(source), "_", NameOf(target), " with the id ", id);
}

void EmitFlag(Opcode opcode, Pipe source, Pipe target, int id) {
  EmitControl(opcode,
              {{Param::source, int(source)}, {Param::target, int(target)}, {Param::id, id}});
}

// Calls `visit(span, writes)` for the operands that the compiler follows.
void ForEachAccess(const Instruction& instruction, auto visit) {
  for (int i = 0; const Operand& operand : instruction.operands) {
    const bool writes = spec_of(instruction.opcode).operands[i++].writes;
    if (operand.memory == Memory::UB) visit(operand.span, writes);
    if (operand.memory != Memory::GM) continue;
    const GlobalTensor& tensor = launch.tensors[operand.owner];
    if (!tensor.is_input) visit({tensor.address, tensor.address + tensor.bytes}, writes);
  }
}

bool Conflicts(const Instruction& instruction, const Accesses& earlier) {
  bool found = false;
  ForEachAccess(instruction,
                [&](Span span, bool writes) { found |= earlier.Conflict(span, writes); });
  return found;
}

void Note(const Instruction& instruction, Accesses& accesses) {
  ForEachAccess(instruction, [&](Span span, bool writes) {
    (writes ? accesses.written : accesses.read).Add(span);
  });
}

}  // namespace

void Emit(const Instruction& instruction) {
  const ascend::InstructionSpec& spec = spec_of(instruction.opcode);
  if (instruction.opcode == Opcode::DUMP_UB || instruction.opcode == Opcode::DUMP_GM) {
    return block.program->Append(instruction);
  }
  for (int i = 0; const Operand& operand : instruction.operands) {
    const Access store =
        instruction.opcode == Opcode::STORE_ATOMIC ? Access::atomic : Access::store;
    const bool writes = spec.operands[i++].writes;
    if (operand.memory == Memory::GM) NoteAccess(operand, writes ? store : Access::read);
  }
  const Pipe pipe = Pipe(spec.pipe);
  const bool is_within_call = std::exchange(state->latest_call, caller.serial) == caller.serial;
  const bool syncs = launch.has_auto_sync || is_within_call;
  if (pipe == Pipe::V) {
    if (syncs && Conflicts(instruction, state->since_barrier)) Barrier(Pipe::V);
    Note(instruction, state->since_barrier);
  }
  if (pipe == Pipe::S) {
    for (const Pipe other : {Pipe::MTE2, Pipe::V, Pipe::MTE3}) {
      if (syncs && Conflicts(instruction, state->ahead_of_scalar[int(other)]))
        Order(other, Pipe::S);
    }
  } else if (block.unit != Cores::cube) {
    Note(instruction, state->ahead_of_scalar[int(pipe)]);
  }
  block.program->Append(instruction);
}

void EmitControl(Opcode opcode, std::vector<std::pair<Param, int64_t>> params) {
  params.emplace_back(Param::unit,
                      int(block.unit == Cores::cube ? ascend::Unit::CUBE : ascend::Unit::VECTOR));
  block.program->Append({opcode, {}, std::move(params)});
}

void Order(Pipe source, Pipe target) {
  int id = kFlagIds - 1;
  while (id > 0 && FlagOf(source, target, id).raiser) --id;
  SetFlag(source, target, id);
  WaitFlag(source, target, id);
  if (target == Pipe::S) state->ahead_of_scalar[int(source)] = {};
}

void SetFlag(Pipe source, Pipe target, int id) {
  if (source == target) return Barrier(source);
  if (!HasPipe(source) || !HasPipe(target)) return;
  Flag& flag = FlagOf(source, target, id);
  if (flag.raiser) {
    Fail("it sets ", Describe(source, target, id), " again. ", flag.raiser->Where(),
         " has set it, and nothing has waited for it since");
  }
  flag.raiser = caller;
  EmitFlag(Opcode::SET_FLAG, source, target, id);
}

void WaitFlag(Pipe source, Pipe target, int id) {
  if (source == target || !HasPipe(source) || !HasPipe(target)) return;
  if (!std::exchange(FlagOf(source, target, id).raiser, {})) {
    Fail("it waits for ", Describe(source, target, id), ", which nothing has set");
  }
  EmitFlag(Opcode::WAIT_FLAG, source, target, id);
}

int FreeFlagId(Pipe source, Pipe target) {
  for (int id = 0; id < launch.chip.queue_flag_ids; ++id) {
    if (!FlagOf(source, target, id).is_held) return id;
  }
  Fail("all ", launch.chip.queue_flag_ids, " ids of the event ", NameOf(source), "_",
       NameOf(target), " are taken. Each buffer that is queued or freed holds one");
}

void HoldFlagId(Pipe source, Pipe target, int id, bool holds) {
  FlagOf(source, target, id).is_held = holds;
}

void Barrier(Pipe pipe) {
  if (pipe == Pipe::S || !HasPipe(pipe)) return;
  if (pipe == Pipe::V || pipe == Pipe::ALL) state->since_barrier = {};
  if (pipe == Pipe::ALL) std::ranges::fill(state->ahead_of_scalar, Accesses());
  EmitControl(Opcode::BARRIER, {{Param::pipe, int(pipe)}});
}

void CheckFlags() {
  for (const auto& [pipes, flags] : state->flags) {
    for (int id = 0; id < kFlagIds; ++id) {
      if (!flags[id].raiser) continue;
      FailAt(*flags[id].raiser, concat("it sets ", Describe(pipes.first, pipes.second, id),
                                       ", and the kernel ends before anything waits for it"));
    }
  }
  static const int64_t phases_of_first = block.phase;
  if (block.phase != phases_of_first) {
    FailLaunch(concat("the kernel would hang: block 0 calls SyncAll ", phases_of_first,
                      " times, and another block ", block.phase, " times"));
  }
}

void SetCrossCoreFlag(int mode, Pipe pipe, int id) {
  if (mode != 2) Fail("only mode 2, between a cube core and its vector cores, is supported");
  SuspectCube();
  if (launch.cores != Cores::mix) Fail("the kernel does not run on both cube and vector cores");
  if (Runs(block.unit)) EmitControl(Opcode::CROSS_SET, {{Param::pipe, int(pipe)}, {Param::id, id}});
}

void WaitCrossCoreFlag(int id) {
  SuspectCube();
  if (Runs(block.unit)) EmitControl(Opcode::CROSS_WAIT, {{Param::id, id}});
}

void SyncAllCores() {
  if (launch.basis == Basis::tries_cube) return;
  if (launch.cores == Cores::mix || launch.cores == Cores::cube) {
    Fail("it is supported only in a kernel that runs on vector cores alone");
  }
  if (launch.blocks > launch.chip.vector_cores) {
    Fail("it would hang: the ", launch.blocks, " blocks cannot all run at once on the ",
         launch.chip.vector_cores, " cores of ", launch.chip.name);
  }
  Barrier(Pipe::ALL);
  Emit({Opcode::SYNC_ALL});
  ++block.phase;
}

}  // namespace tvm_ascend::kernel
