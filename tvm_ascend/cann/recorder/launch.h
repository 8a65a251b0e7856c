// The launch that is being recorded, the block that is running, and the user's call under way.
// op_strategies/plugin/project/ascendc/recording.py sends the request and reads the reply.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "errors.h"
#include "isa.h"
#include "tvm_ascend/ascendc/recorder.h"
#include "tvm_ascend/message.h"

namespace tvm_ascend::kernel {

using ascend::ceil_div, ascend::concat, ascend::round_up;
using ascend::kBlockBytes, ascend::kFractalRows, ascend::kRepeatBytes;
using ascend::Layout, ascend::Opcode, ascend::Param;

struct Chip {
  std::string name;
  bool has_split_cores;
  int64_t cube_cores, vector_cores, queue_flag_ids, ub_reserved_bytes;
  std::vector<int64_t> capacities;

  int64_t Capacity(Memory memory) const { return capacities[static_cast<int>(memory)]; }
};

struct GlobalTensor {
  std::string name;
  int64_t address, bytes;  // nothing is mapped there
  bool is_input, is_output, is_filled;
  std::string value;  // if it is known
};

// Why the kernel runs on its kind of cores. Each reason overrules those before it. The vendor's
// compiler looks at the kernel's code; here the first block is tried on each unit.
enum class Basis { assumed, tries_cube, tries_vector, inferred, declared, declared_for_key, given };

struct Launch {
  Chip chip;
  int64_t blocks;
  uint64_t tiling_key;
  bool has_auto_sync;
  Cores cores;
  Basis basis;
  bool is_second_recording;
  std::vector<GlobalTensor> tensors;  // the last two are the user's workspace and the Matmul's
  std::vector<Value> arguments;       // addresses, or bytes
  std::string reply_path;
};

class Program;

struct Block {
  Cores unit;
  int64_t index, subcore, core;
  Program* program;
  int64_t serial;
  int64_t phase = 0;  // how many SyncAll it has passed
};

struct Caller {
  const char* file = nullptr;
  int line = 0;
  const char* name = "";
  int64_t serial = 0;

  std::string Where() const;   // such as "Add at add.cpp:40"
  std::string Source() const;  // such as "add.cpp:40 (Add)"
};

inline Launch launch;
inline Block block;
inline Caller caller;  // the latest

// State that each block starts afresh.
template <class T>
class PerBlock {
 public:
  T* operator->() {
    if (std::exchange(serial_, block.serial) != block.serial) state_ = T();
    return &state_;
  }

 private:
  T state_{};
  int64_t serial_ = 0;
};

void ReadRequest(const char* request_path, const char* reply_path);
[[noreturn]] void Answer(const Value& reply);
[[noreturn]] void RecordAgain(Cores cores, Basis basis);

// Whether this core has the unit. A kernel's calls of the other unit do nothing.
bool Runs(Cores unit);
void SuspectCube();

[[noreturn]] void FailAt(const Caller& culprit, const std::string& reason);
[[noreturn]] void FailLaunch(const std::string& reason);
[[noreturn]] void Fail(const auto&... parts) { FailAt(caller, concat(parts...)); }
void Warn(const std::string& reason);  // once for a line
std::vector<std::string> Warnings();

constexpr int64_t SizeOf(Type type) { return (BitsOf(type) + 7) / 8; }
inline std::string_view NameOf(Type type) {
  return type == Type::int4 ? "int4" : name_of(ascend::Dtype(type));
}
inline std::string_view NameOf(Memory memory) { return name_of(ascend::Memory(memory)); }
inline std::string_view NameOf(Pipe pipe) { return name_of(ascend::Pipe(pipe)); }

// The value of the table's enumeration that has this name.
template <class Enum>
Enum Named(std::string_view name) {
  const auto all = names(Enum{});
  return Enum(std::ranges::find(all, name) - all.begin());
}

}  // namespace tvm_ascend::kernel
