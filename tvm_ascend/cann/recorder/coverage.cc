#include "coverage.h"

namespace tvm_ascend::kernel {
namespace {

struct Touched {
  Intervals bytes;
  Caller first;
};

struct History {
  Touched by[3];  // for each Access
  bool bypasses_l2 = false;
};

History& HistoryOf(int tensor) {
  static std::vector<History> histories(launch.tensors.size());
  return histories[tensor];
}

void Check(const GlobalTensor& tensor, const History& history) {
  const auto& [read, stored, atomic] = history.by;
  for (const auto& [begin, end] : atomic.bytes) {
    if (const Span gap = stored.bytes.FirstGap({begin, end}); gap.begin < gap.end) {
      FailAt(atomic.first,
             concat("byte ", gap.begin, " of ", tensor.name,
                    " is updated atomically, "
                    "and nothing gives it a first value. Store one, or declare InitValue"));
    }
  }
  for (const auto& [begin, end] : read.bytes) {
    if (stored.bytes.Overlaps({begin, end})) continue;
    FailAt(read.first, concat("bytes ", begin, " to ", end - 1, " of ", tensor.name,
                              " are read, and no block stores them"));
  }
  if (const Span gap = stored.bytes.FirstGap({0, tensor.bytes});
      tensor.is_output && gap.begin < gap.end) {
    FailLaunch(concat("no block stores bytes ", gap.begin, " to ", gap.end - 1, " of the output ",
                      tensor.name, ", which has ", tensor.bytes));
  }
}

}  // namespace

void NoteAccess(const Operand& view, Access access) {
  const GlobalTensor& tensor = launch.tensors[view.owner];
  if (tensor.is_input && access != Access::read) Fail("it writes to the input ", tensor.name);
  Touched& touched = HistoryOf(view.owner).by[int(access)];
  if (touched.first.file == nullptr) touched.first = caller;
  if (tensor.is_input || tensor.is_filled) return;
  const int64_t size = SizeOf(view.type), pitch = view.sides[0];
  const bool has_gaps = pitch > view.cols;
  const int64_t bytes = has_gaps ? view.cols * size : view.span.end - view.span.begin;
  for (int64_t row = 0; row < (has_gaps ? view.rows : 1); ++row) {
    const int64_t begin = (view.offset + row * pitch) * size;
    touched.bytes.Add({begin, begin + bytes});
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
    const auto is_used = [](const Touched& touched) { return touched.first.file != nullptr; };
    rows.push_back(List(std::ranges::any_of(history.by, is_used), history.bypasses_l2));
  }
  return rows;
}

}  // namespace tvm_ascend::kernel
