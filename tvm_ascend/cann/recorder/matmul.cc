// The Matmul object: a double-buffered schedule over the tiling's base tiles.
//
// Unless the kernel runs on the cube itself, its vector cores hand their jobs to their cube core.
// The three go in rounds: both vector cores ask, the cube does a job of each, and answers both.
#include <tuple>

#include "copies.h"

namespace tvm_ascend::kernel {
namespace {

constexpr int kAsked = 0, kAnswered = 1;  // the cross-core flags
constexpr int64_t kMaxStepsInL1 = 4;

struct Request {
  MatmulJob job;
  Caller asker;
};

// Those of the running block's vector cores, which are recorded before its cube core.
std::vector<std::vector<Request>> requests;

// The queues for one kind of job, behind the kernel's own buffers.
struct Pipeline {
  std::tuple<int64_t, int64_t, int64_t, Type> kind;
  int64_t m, n, k, k_in_l1;
  int a1, b1, a2, b2, sums, bias1, bias2;
};

struct State {
  bool is_client = false, has_asked = false;
  std::optional<Pipeline> pipeline;
};

PerBlock<State> state;

Pipeline Plan(const MatmulJob& job) {
  const int64_t size = SizeOf(job.a.type),
                side = std::max<int64_t>(kFractalRows, kBlockBytes / size);
  const int64_t m = round_up(job.base_m, side), n = round_up(job.base_n, side),
                k = round_up(job.base_k, side);
  int64_t ends[ascend::kMemoryCount];
  for (int memory = 0; memory < ascend::kMemoryCount; ++memory)
    ends[memory] = BytesInUse(Memory(memory));
  const auto room = [&](Memory memory) { return launch.chip.Capacity(memory) - ends[int(memory)]; };
  const auto queue = [&](Memory source, Memory target, int64_t bytes, const char* name) {
    const Memory home = target == Memory::GM ? source : target;
    const int number = AddQueue(&state, source, target, 1), slots = 2 * bytes <= room(home) ? 2 : 1;
    for (int slot = 0; slot < slots; ++slot) {
      AddSlot(number, OwnBuffer(home, ends[int(home)], bytes, name, Type::uint8).buffer);
      ends[int(home)] += bytes;
    }
    return number;
  };
  using enum Memory;
  Pipeline p{{job.base_m, job.base_n, job.base_k, job.a.type}, m, n, k, k, 0, 0, 0, 0, 0, -1, -1};
  if (const int64_t bytes = round_up(n, 32) * 4; bytes <= room(BT)) {
    p.bias1 = queue(GM, L1, bytes, "MATMUL_C1");
    p.bias2 = queue(L1, BT, bytes, "MATMUL_C2");
  }
  p.k_in_l1 *= std::clamp<int64_t>(room(L1) / (2 * (m + n) * k * size), 1, kMaxStepsInL1);
  p.a1 = queue(GM, L1, m * p.k_in_l1 * size, "MATMUL_A1");
  p.b1 = queue(GM, L1, n * p.k_in_l1 * size, "MATMUL_B1");
  p.a2 = queue(L1, L0A, m * k * size, "MATMUL_A2");
  p.b2 = queue(L1, L0B, n * k * size, "MATMUL_B2");
  p.sums = queue(L0C, GM, m * n * 4, "MATMUL_CO1");
  return p;
}

class Schedule {
 public:
  Schedule(const MatmulJob& job, const Pipeline& pipeline) : job_(job), p_(pipeline) {}

  void RunTile(int64_t row, int64_t col) const {
    const int64_t m = std::min(job_.base_m, job_.m - row), n = std::min(job_.base_n, job_.n - col);
    const Type type = job_.a.type, total = type == Type::int8 ? Type::int32 : Type::float32;
    const Operand sums = Tile({AllocSlot(p_.sums), 0, total}, Layout::NZ, {m, n}, {p_.m, p_.n});
    for (int64_t outer = 0; outer < job_.k; outer += p_.k_in_l1) {
      const int64_t depth = std::min(p_.k_in_l1, job_.k - outer);
      const Operand a = Load(p_.a1, job_.a, job_.a_pitch, job_.transposes_a, {row, outer},
                             {m, depth}, {p_.m, p_.k_in_l1});
      const Operand b = Load(p_.b1, job_.b, job_.b_pitch, job_.transposes_b, {outer, col},
                             {depth, n}, {p_.k_in_l1, p_.n});
      for (int64_t inner = 0; inner < depth; inner += p_.k) {
        const int64_t k = std::min(p_.k, depth - inner);
        const Operand left = Tile({AllocSlot(p_.a2), 0, type}, Layout::ZZ, {m, k}, {p_.m, p_.k});
        Emit({Opcode::EXTRACT_A, {left, a}, {{Param::col, inner}}});
        const Operand right =
            Tile({AllocSlot(p_.b2), 0, job_.b.type}, Layout::ZN, {k, n}, {p_.k, p_.n});
        Emit({Opcode::EXTRACT_B, {right, b}, {{Param::row, inner}}});
        Pass(p_.a2, left, Memory::L1), Pass(p_.b2, right, Memory::L1);
        Accumulate(sums, left, right, outer + inner == 0, col);
        FreeSlot(p_.a2, left.owner), FreeSlot(p_.b2, right.owner);
      }
      FreeSlot(p_.a1, a.owner), FreeSlot(p_.b1, b.owner);
    }
    Enqueue(p_.sums, sums.owner, Memory::L0C, Memory::GM), Dequeue(p_.sums, sums.owner);
    Emit({Opcode::STORE_ACC,
          {View(job_.c.Plus(row * job_.c_pitch + col), m, n, job_.c_pitch), sums}});
    FreeSlot(p_.sums, sums.owner);
  }

 private:
  static void Pass(int queue, const Operand& tile, Memory source) {
    Enqueue(queue, tile.owner, source, tile.memory), Dequeue(queue, tile.owner);
  }

  static Operand Load(int queue, Place matrix, int64_t pitch, bool transposes, Sides start,
                      Sides valid, Sides capacity) {
    const auto stored = [&](Sides sides) {
      return transposes ? Sides{sides.cols, sides.rows} : sides;
    };
    const Place place{AllocSlot(queue), 0, matrix.type};
    const Operand tile = Tile(place, Layout::NZ, stored(valid), stored(capacity));
    const Place first = matrix.Plus(stored(start).rows * pitch + stored(start).cols);
    Emit({Opcode::LOAD_NZ, {tile, View(first, tile.rows, tile.cols, pitch)}});
    Pass(queue, tile, Memory::GM);
    return transposes ? Tile(place, Layout::ZN, valid, capacity) : tile;
  }

  void Accumulate(const Operand& sums, const Operand& left, const Operand& right, bool is_first,
                  int64_t col) const {
    if (!is_first) {
      const int64_t fractals =
          ceil_div(sums.rows, kFractalRows) * ceil_div(sums.cols, kFractalRows);
      if (fractals < ascend::kSafeFractals) Barrier(Pipe::M);
      return Emit({Opcode::MATMUL_ACC, {sums, left, right}});
    }
    if (job_.bias.buffer == Place::kNowhere) return Emit({Opcode::MATMUL, {sums, left, right}});
    if (p_.bias1 < 0)
      Fail("the bias of baseN = ", job_.base_n, " columns overflows the bias table");
    const Place in_l1{AllocSlot(p_.bias1), 0, job_.bias.type};
    const Operand loaded = Row(in_l1, sums.cols);
    Emit({Opcode::LOAD_L1, {loaded, View(job_.bias.Plus(col), 1, sums.cols, 0)}});
    Pass(p_.bias1, loaded, Memory::GM);
    const Place in_table{AllocSlot(p_.bias2), 0, sums.type};
    MoveParameters(in_table, in_l1, sums.cols);
    FreeSlot(p_.bias1, in_l1.buffer);
    const Operand bias = Tile(in_table, Layout::ND, {1, sums.cols}, {1, p_.n});
    Pass(p_.bias2, bias, Memory::L1);
    Emit({Opcode::MATMUL_BIAS, {sums, left, right, bias}});
    FreeSlot(p_.bias2, bias.owner);
  }

  const MatmulJob& job_;
  const Pipeline& p_;
};

void RunOnCube(const MatmulJob& job) {
  if (StoresAtomically()) Fail("an atomic store from the cube is not supported");
  std::optional<Pipeline>& pipeline = state->pipeline;
  if (pipeline && pipeline->kind != std::tuple(job.base_m, job.base_n, job.base_k, job.a.type)) {
    ClosePool(&state), Barrier(Pipe::ALL), pipeline.reset();
  }
  if (!pipeline) pipeline = Plan(job);
  const int64_t down = ceil_div(job.m, job.base_m), across = ceil_div(job.n, job.base_n);
  for (int64_t tile = 0; tile < down * across; ++tile) {
    Schedule(job, *pipeline)
        .RunTile((job.rows_first ? tile % down : tile / across) * job.base_m,
                 (job.rows_first ? tile / down : tile % across) * job.base_n);
  }
}

void AskCube(bool waits) {
  AwaitMatmul();
  EmitControl(Opcode::CROSS_SET, {{Param::pipe, int(Pipe::MTE3)}, {Param::id, kAsked}});
  state->has_asked = true;
  if (waits) AwaitMatmul();
}

// A result for UB comes through global memory, where each vector core has room for a whole UB.
void Delegate(MatmulJob job, bool waits) {
  const Place result = job.c;
  const int64_t pitch = job.c_pitch, size = SizeOf(result.type);
  const bool is_local = MemoryOf(result) != Memory::GM;
  if (is_local) {
    Rows(result, job.m, job.n, pitch * size);
    const int64_t part = block.core * SubBlockCount() + block.subcore;
    job.c = {Place::kGlobal,
             launch.tensors.back().address + part * launch.chip.Capacity(Memory::UB), result.type};
    job.c_pitch = job.n;
  }
  requests.resize(SubBlockCount());
  requests[block.subcore].push_back({job, caller});
  AskCube(waits || is_local);
  if (!is_local) return;
  Order(Pipe::V, Pipe::MTE2);
  const bool is_dense = pitch == job.n;
  const int64_t bytes = (is_dense ? job.m : 1) * job.n * size;
  const int64_t gap = is_dense ? 0 : pitch * size - round_up(bytes, kBlockBytes);
  if (gap % kBlockBytes)
    Fail("the result's rows in UB are misaligned: they are ", pitch * size, " bytes apart");
  CopyRagged(result, job.c, is_dense ? 1 : job.m, bytes, 0, gap / kBlockBytes, {});
  Order(Pipe::MTE2, Pipe::S);
}

std::size_t Rounds() {
  std::size_t rounds = 0;
  for (const auto& own : requests) rounds = std::max(rounds, own.size());
  return rounds;
}

void RequireSplitCores() {
  if (!launch.chip.has_split_cores)
    Fail("the Matmul object is not supported on ", launch.chip.name);
}

}  // namespace

bool ServeMatmuls(bool is_cube_only) {
  RequireSplitCores();
  if (is_cube_only) return SuspectCube(), false;
  if (launch.basis < Basis::inferred) RecordAgain(Cores::mix, Basis::inferred);
  if (launch.cores != Cores::mix) {
    Fail("the kernel has to run on both cube and vector cores, or else define ASCENDC_CUBE_ONLY");
  }
  if ((state->is_client = block.unit == Cores::vector)) return false;
  for (std::size_t round = 0; round < Rounds(); ++round) {
    const Caller server = caller;
    EmitControl(Opcode::CROSS_WAIT, {{Param::id, kAsked}});
    for (const auto& own : requests) {
      if (round < own.size()) caller = own[round].asker, RunOnCube(own[round].job);
    }
    caller = server;
    EmitControl(Opcode::CROSS_SET, {{Param::pipe, int(Pipe::FIX)}, {Param::id, kAnswered}});
  }
  return true;
}

void AwaitMatmul() {
  if (std::exchange(state->has_asked, false))
    EmitControl(Opcode::CROSS_WAIT, {{Param::id, kAnswered}});
}

void RunMatmul(const MatmulJob& job, bool waits) {
  RequireSplitCores();
  if (job.m < 1 || job.n < 1 || job.k < 1)
    Fail("the product is ", job.m, " × ", job.n, " × ", job.k);
  if (state->is_client) return Delegate(job, waits);
  if (Runs(Cores::cube)) RunOnCube(job);
}

void FinishMatmuls(std::span<Program> vector_programs) {
  block.unit = Cores::vector;
  for (std::size_t subcore = 0; subcore < requests.size(); ++subcore) {
    block.program = &vector_programs[subcore];
    for (std::size_t round = requests[subcore].size(); round < Rounds(); ++round) AskCube(true);
  }
  requests.clear();
}

}  // namespace tvm_ascend::kernel
