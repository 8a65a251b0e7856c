#include "stream.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "boundary.h"

namespace ascend::timing {
namespace {

using std::int64_t;

// Loads run some iterations ahead, so a stall before a loop still shows that far into it.
constexpr int64_t kFirstIterations = 4, kLastIterations = 2;
constexpr int64_t kSmallestSample = 4, kLargestSample = 512, kLongestPeriod = 48;
// An outermost loop decides what stays in L2, which shows only over many iterations.
constexpr int64_t kOutermostSample = 96;
constexpr unsigned kEventsPerSignalCheck = 1 << 14;

struct Cut {
  int64_t sample, gap;
};

Cut cut_of(Sampling sampling, int64_t extent, bool outermost) {
  if (sampling.is_full()) return {extent, 0};
  const int64_t wanted = std::max(sampling.sample, outermost ? kOutermostSample : 0);
  const int64_t sample = round_up(wanted, sampling.period);
  const int64_t spare = std::max<int64_t>(extent - sample - kFirstIterations - kLastIterations, 0);
  return {sample, spare - spare % sampling.period};
}

void find_nesting(const Program& program, std::vector<int>& ops, std::vector<int>& loops) {
  ops.resize(program.ops.size());
  loops.resize(program.steps.size() + 1);
  int open = 0;
  for (int position = 0; position < std::ssize(program.steps); ++position) {
    const ScalarOp& step = program.steps[position];
    if (step.kind == ScalarOp::issue) ops[step.a] = open;
    if (step.kind == ScalarOp::loop) loops[position + 1] = std::exchange(open, position + 1);
    if (step.kind == ScalarOp::repeat) open = loops[open];
  }
}

// The slots of every buffer, and as many of the program's small moduli as fit.
int64_t period_of(const Kernel& kernel) {
  int64_t period = 1;
  const auto include = [&](int64_t cycle) {
    if (cycle > 1 && cycle <= kLongestPeriod && std::lcm(period, cycle) <= kLongestPeriod) {
      period = std::lcm(period, cycle);
    }
  };
  for (const Buffer& buffer : kernel.buffers) include(buffer.slots);
  for (const Program& program : kernel.programs) {
    for (auto step = program.steps.begin(); step + 1 < program.steps.end(); ++step) {
      const bool tested = step[1].kind >= ScalarOp::lt && step[1].kind <= ScalarOp::ne;
      if (step->kind == ScalarOp::mod && tested) include(program.registers[step->b]);
    }
  }
  return period;
}

// About how many instructions the first core runs, judged by two iterations of each loop.
double count_instructions(const Kernel& kernel, Kernel::Member member, Sampling sampling) {
  Cursor cursor(kernel, 0, member, true);
  std::vector<int> around_op, around_loop;
  find_nesting(cursor.program(), around_op, around_loop);
  std::vector<double> weights(around_loop.size(), 1.0);
  double count = 0;
  for (Cursor::Event event; (event = cursor.next()) != Cursor::Event::end;) {
    if (event == Cursor::Event::instruction) {
      count += weights[around_op[cursor.instruction().op - cursor.program().ops.data()]];
    } else if (event == Cursor::Event::iteration) {
      check_signals();
      const auto [loop, index, extent] = cursor.iteration();
      const int outer = around_loop[loop + 1];
      const int64_t run = extent - cut_of(sampling, extent, outer == 0).gap;
      weights[loop + 1] = weights[outer] * (index == 0 ? std::max<int64_t>(run - 1, 1) : 1);
      if (index == 1) cursor.skip(extent - 2);
    }
  }
  return count;
}

}  // namespace

Sampling choose_sampling(const Kernel& kernel, int64_t budget) {
  const auto fits = [&](Sampling sampling) {
    double count = 0;
    for (const Kernel::Member member : kernel.group) {
      count += count_instructions(kernel, member, sampling);
    }
    return count * kernel.cores <= budget;
  };
  if (budget == 0 || fits({})) return {};
  Sampling sampling{kLargestSample, period_of(kernel)};
  while (sampling.sample > kSmallestSample && !fits(sampling)) sampling.sample /= 2;
  return sampling;
}

Stream::Stream(const Kernel& kernel, int core, Kernel::Member member, Sampling sampling)
    : cursor_(kernel, core, member, !sampling.is_full()),
      sampling_(sampling),
      loads_(std::uint64_t(core * kernel.group.size() + member.subcore) << 32) {
  arithmetic_before_op_.resize(cursor_.program().ops.size());
  for (int count = 0; const ScalarOp& step : cursor_.program().steps) {
    count += step.kind != ScalarOp::issue && step.kind != ScalarOp::acquire;
    if (step.kind == ScalarOp::issue) arithmetic_before_op_[step.a] = std::exchange(count, 0);
  }
  if (sampling.is_full()) return;
  find_nesting(cursor_.program(), loop_around_op_, loop_around_loop_);
  loop_weights_.assign(loop_around_loop_.size(), 1.0);
}

bool Stream::next() {
  while (true) {
    if (++events_ % kEventsPerSignalCheck == 0) check_signals();
    switch (cursor_.next()) {
      case Cursor::Event::instruction: {
        const auto op = cursor_.instruction().op - cursor_.program().ops.data();
        if (!sampling_.is_full()) weight_ = loop_weights_[loop_around_op_[op]];
        arithmetic_ = arithmetic_before_op_[op];
        at_load_ = false;
        return true;
      }
      case Cursor::Event::read: {
        // No values are computed, so a load gives numbers scattered over its range.
        const Read& read = cursor_.read();
        const std::uint64_t range = std::uint64_t(read.high) - read.low;
        const std::uint64_t scattered = ++loads_ * 0x9E3779B97F4A7C15 >> 16;
        cursor_.supply(read.low + (range ? scattered % range : 0));
        arithmetic_ = 0;
        at_load_ = true;
        return true;
      }
      case Cursor::Event::iteration:
        sampling_.is_full() ? check_signals() : iterate();
        break;
      case Cursor::Event::end:
        return false;
    }
  }
}

void Stream::iterate() {
  const auto [loop, index, extent] = cursor_.iteration();
  const int outer = loop_around_loop_[loop + 1];
  const auto [sample, gap] = cut_of(sampling_, extent, outer == 0);
  const int64_t gap_start = extent - kLastIterations - gap;
  weight_ = loop_weights_[outer];
  if (gap > 0 && index == gap_start) {
    cursor_.skip(gap);
  } else if (gap > 0 && index < gap_start && index >= gap_start - sample) {
    weight_ *= double(sample + gap) / sample;
  }
  loop_weights_[loop + 1] = weight_;
}

}  // namespace ascend::timing
