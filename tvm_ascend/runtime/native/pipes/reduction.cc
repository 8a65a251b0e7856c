// REDUCE: the chip's sums and extremes of pairs, of blocks, of repeats, and of a whole operand.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core.h"
#include "rounding.h"

namespace ascend {
namespace {

using std::int64_t;

class Reduction {
 public:
  Reduction(const Core& core, const Instruction& instruction)
      : core_(core),
        dst_(instruction.operands[0]),
        src_(instruction.operands[1]),
        lanes_(instruction.op->lanes),
        combination_(instruction.choice<Combination>(Param::combination)),
        order_(instruction.choice<Order>(Param::order)),
        group_(instruction.param(Param::group)) {}

  void run() {
    const int64_t results = group_ ? ceil_div(src_.cols, group_) : 1;
    if (dst_.rows != (group_ ? src_.rows : 1) || dst_.cols * dst_.itemsize < results * width() ||
        (lanes_ && src_.cols > std::ssize(*lanes_)) ||
        src_.cols * src_.itemsize > src_.extent + kRepeatBytes) {
      core_.fault("has a result that does not fit its source");
    }
    std::byte* const row_copy = core_.cube_scratch;
    for (int64_t row = 0; row < src_.rows; ++row) {
      core_.gather_row(row_copy, src_, row);
      const int64_t step = group_ ? group_ : src_.cols;
      for (int64_t first = 0; first < src_.cols; first += step) {
        for (int64_t col = first; col < std::min(first + step, src_.cols); ++col) {
          if (lanes_ && !(*lanes_)[col]) continue;
          take(row_copy + col * src_.itemsize, group_ ? col - first : row * src_.pitch + col);
        }
        if (group_) finish(core_.rows(dst_).row(row) + first / step * width());
      }
    }
    if (!group_) finish(core_.data(dst_));
  }

 private:
  int width() const {
    return order_ == Order::VALUE ? dst_.itemsize : order_ == Order::INDEX ? 4 : 2 * dst_.itemsize;
  }

  // The first extreme is kept, and NaN wins.
  void take(const std::byte* element, int64_t index) {
    const double x = src_.dtype == Dtype::float32
                         ? *reinterpret_cast<const float*>(element)
                         : value_of(src_.dtype, element, core_.overflow.is_wide);
    if (combination_ == Combination::SUM) {
      value_ = is_empty_ ? x : value_ + x;
    } else if (is_empty_ || (!std::isnan(value_) &&
                             !(combination_ == Combination::MAX ? x <= value_ : x >= value_))) {
      value_ = x, index_ = index;
    }
    is_empty_ = false;
  }

  // A group without a lane leaves its result as it was.
  void finish(std::byte* to) {
    if (std::exchange(is_empty_, true)) return;
    const int size = dst_.itemsize;
    if (order_ != Order::VALUE) {
      std::memcpy(to + (order_ == Order::VALUE_INDEX) * size, &index_,
                  order_ == Order::INDEX ? 4 : size);
    }
    if (order_ == Order::INDEX) return;
    core_.store_float(dst_.dtype, to + (order_ == Order::INDEX_VALUE) * size, value_);
  }

  const Core& core_;
  const Operand &dst_, &src_;
  const decltype(Op::lanes)& lanes_;
  const Combination combination_;
  const Order order_;
  const int64_t group_;
  double value_ = 0;
  std::uint32_t index_ = 0;
  bool is_empty_ = true;
};

}  // namespace

void run_reduction(const Core& core, const Instruction& instruction) {
  Reduction(core, instruction).run();
}

}  // namespace ascend
