#include "coverage.h"

#include <map>

namespace tvm_ascend::kernel {
namespace {

// Bytes that blocks count on, and have not stored themselves.
struct Need {
  Intervals bytes;
  Caller first;

  void Add(Span span) {
    if (first.file == nullptr) first = caller;
    bytes.Add(span);
  }
};

// What happens between two SyncAll. There the race check orders one block against another.
struct Phase {
  Need read, atomic;
  Intervals stored;
  Intervals supplied;  // stored by a block that had not needed them first
};

struct History {
  std::map<int64_t, Phase> phases;
  bool is_touched = false, bypasses_l2 = false;
};

struct Own {
  Intervals stored, needed;
};

PerBlock<std::map<int, Own>> own_by_tensor;

History& HistoryOf(int tensor) {
  static std::vector<History> histories(launch.tensors.size());
  return histories[tensor];
}

void Note(Span span, Access access, Own& own, Phase& phase) {
  if (access == Access::store) {
    own.stored.Add(span), phase.stored.Add(span);
    own.needed.ForEachGap(span, [&](Span gap) { phase.supplied.Add(gap); });
  } else if (access == Access::atomic) {
    own.stored.ForEachGap(span, [&](Span gap) { own.needed.Add(gap), phase.atomic.Add(gap); });
  } else if (!own.stored.Overlaps(span)) {  // a read may take unwritten padding along
    own.needed.Add(span), phase.read.Add(span);
  }
}

void Check(const GlobalTensor& tensor, const History& history) {
  Intervals stored;
  for (const auto& [number, phase] : history.phases) {
    for (const auto& [begin, end] : phase.supplied) stored.Add({begin, end});
    for (const auto& [begin, end] : phase.atomic.bytes) {
      stored.ForEachGap({begin, end}, [&](Span gap) {
        FailAt(phase.atomic.first,
               concat("byte ", gap.begin, " of ", tensor.name,
                      " is updated atomically, "
                      "and nothing gives it a first value. Store one, or declare InitValue"));
      });
    }
    for (const auto& [begin, end] : phase.read.bytes) {
      if (stored.Overlaps({begin, end})) continue;
      FailAt(phase.read.first, concat("bytes ", begin, " to ", end - 1, " of ", tensor.name,
                                      " are read, and no block has stored them"));
    }
    for (const auto& [begin, end] : phase.stored) stored.Add({begin, end});
  }
  stored.ForEachGap({0, tensor.is_output ? tensor.bytes : 0}, [&](Span gap) {
    FailLaunch(concat("no block stores bytes ", gap.begin, " to ", gap.end - 1, " of the output ",
                      tensor.name, ", which has ", tensor.bytes));
  });
}

}  // namespace

void NoteAccess(const Operand& view, Access access) {
  const GlobalTensor& tensor = launch.tensors[view.owner];
  if (tensor.is_input && access != Access::read) Fail("it writes to the input ", tensor.name);
  History& history = HistoryOf(view.owner);
  history.is_touched = true;
  if (tensor.is_input || tensor.is_filled) return;
  Own& own = own_by_tensor->try_emplace(view.owner).first->second;
  Phase& phase = history.phases[block.phase];
  const int64_t size = SizeOf(view.type), pitch = view.sides[0];
  const bool has_gaps = pitch > view.cols;
  const int64_t bytes = has_gaps ? view.cols * size : view.span.end - view.span.begin;
  for (int64_t row = 0; row < (has_gaps ? view.rows : 1); ++row) {
    const int64_t begin = (view.offset + row * pitch) * size;
    Note({begin, begin + bytes}, access, own, phase);
  }
}

void BypassL2(int tensor) { HistoryOf(tensor).bypasses_l2 = true; }

void CheckCoverage() {
  for (int number = 0; const GlobalTensor& tensor : launch.tensors) {
    const History& history = HistoryOf(number++);
    if (!tensor.is_input && !tensor.is_filled) Check(tensor, history);
  }
}

Value DescribeTensors() {
  std::vector<Value> rows;
  for (int number = 0; number < std::ssize(launch.tensors); ++number) {
    const History& history = HistoryOf(number);
    rows.push_back(List(history.is_touched, history.bypasses_l2));
  }
  return rows;
}

}  // namespace tvm_ascend::kernel
