// The vector unit's sums and extremes.
#include "repeats.h"

namespace tvm_ascend::kernel {
namespace {

struct Accumulator {
  std::optional<Scalar> sum;
};

PerBlock<Accumulator> accumulator;

void EmitReduction(Combination combination, int64_t group, ascend::Order order,
                   const Operand& target, const Repeats& part, Strided source) {
  const Operand from = part.Source(source);
  RequireIndependentRepeats(target, from, part.lanes);
  Emit({Opcode::REDUCE,
        {target, from},
        {{Param::combination, int(combination)}, {Param::group, group}, {Param::order, int(order)}},
        {},
        part.lanes});
}

}  // namespace

void Reduce(Extent extent, Combination combination, int group, const char* order_name, Place target,
            int64_t target_stride, Strided source) {
  if (!Runs(Cores::vector)) return;
  const auto order = Named<ascend::Order>(order_name);
  const int64_t size = SizeOf(target.type), width = LanesFor({&source, 1});
  const int64_t result = order == ascend::Order::VALUE   ? size
                         : order == ascend::Order::INDEX ? 4
                                                         : 2 * size;
  if (group == 0) group = width;
  const int64_t unit = width / group * result, pitch = target_stride * unit;
  RequireAligned(target, std::min<int64_t>(unit, kBlockBytes), "the target");
  for (const Repeats& part : Resolve(extent, width, false)) {
    const int64_t cols = ceil_div(part.cols, group) * result / size;
    EmitReduction(combination, group, order,
                  Rows(Shifted(target, part.first * pitch), part.rows, cols, pitch), part, source);
  }
}

// The vendor's call keeps the result of each repeat in the scratch, and ends on the scalar unit.
void ReduceAll(Extent extent, Combination combination, bool with_index, Place target,
               Strided source, Place scratch) {
  if (!Runs(Cores::vector)) return;
  RequireMaskOfLanes();
  const int64_t width = LanesFor({&source, 1}), size = SizeOf(target.type);
  const int64_t repeats = std::exchange(extent.repeats, std::min<int64_t>(extent.repeats, 1));
  const auto order = with_index ? ascend::Order::VALUE_INDEX : ascend::Order::VALUE;
  for (Repeats part : Resolve(extent, width, true)) {
    if (extent.kind != Extent::counted) part.rows = repeats;
    const Operand result = Row(target, 1 + with_index);
    EmitReduction(combination, 0, order, result, part, source);
    const int64_t steps = std::max(part.rows, part.cols / width);
    const bool takes_one_step = part.rows == 1 && part.cols <= width;
    if (!takes_one_step || !with_index)
      SpoilScratch(scratch, steps * size * (combination == Combination::sum ? 1 : 2), result);
    if (extent.kind == Extent::counted) SetLeadingLanes(part.cols);
    if (!takes_one_step) SpoilMask();
    // In the other cases the vendor's call hands its result through the scalar unit.
    const bool stays_on_vector =
        with_index ? takes_one_step : combination == Combination::sum && part.rows > width;
    if (!stays_on_vector) Order(Pipe::V, Pipe::S);
  }
}

void Accumulate(Extent extent, Place target, Place source) {
  if (!Runs(Cores::vector)) return;
  const Strided dense{source};
  for (const Repeats& part : Resolve(extent, LanesFor({&dense, 1}), true)) {
    EmitReduction(Combination::sum, 0, ascend::Order::VALUE, Row(target, 1), part, dense);
    if (accumulator->sum) Hold(accumulator->sum->reg, -1);
    accumulator->sum = GetValue(target);
    Hold(accumulator->sum->reg, 1);
  }
}

Scalar LastSum(Type type) {
  if (!Runs(Cores::vector)) return {type};
  if (!accumulator->sum || accumulator->sum->type != type) {
    Fail("it must follow a ReduceSum with a count, of ", NameOf(type));
  }
  return *accumulator->sum;
}

}  // namespace tvm_ascend::kernel
