// REDUCE: the chip's sums and extremes of pairs, of blocks, of repeats, and of a whole operand.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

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
    if (combination_ != Combination::SUM) return find_extremes();
    if (order_ != Order::VALUE || (group_ && (!std::has_single_bit(std::uint64_t(group_)) ||
                                              std::max(group_, src_.cols) > lanes()))) {
      core_.fault("has groups that the chip does not sum");
    }
    group_ ? sum_groups() : sum_all();
  }

 private:
  int64_t lanes() const { return kRepeatBytes / src_.itemsize; }
  bool takes_part(int64_t col) const { return col < src_.cols && (!lanes_ || (*lanes_)[col]); }

  void add(std::byte* sums, std::byte* others, int64_t count) const {
    core_.simd.combine(Binary::add, src_.dtype, {sums, 0}, {sums, 0}, {others, 0}, false,
                       {1, count, core_.overflow});
  }

  // Adds neighbours, rounding each sum, until `wanted` values are left. Both are powers of two.
  void add_pairs(std::byte* values, int64_t count, int64_t wanted) const {
    const auto separate = [&]<class T>(T* evens, T* odds) {
      for (int64_t i = 0; i < count; ++i) odds[i] = evens[2 * i + 1], evens[i] = evens[2 * i];
    };
    for (odds_.resize(count * src_.itemsize + kOverread); (count /= 2) >= wanted;) {
      std::byte* const odds = odds_.data();
      if (src_.itemsize == 2) {
        separate(reinterpret_cast<std::uint16_t*>(values), reinterpret_cast<std::uint16_t*>(odds));
      } else {
        separate(reinterpret_cast<std::uint32_t*>(values), reinterpret_cast<std::uint32_t*>(odds));
      }
      add(values, odds, count);
    }
  }

  // One repeat of a row, with zeros in the lanes that take no part.
  std::byte* load_repeat(int64_t row, int64_t first) const {
    const int size = src_.itemsize;
    std::byte* const copy = core_.cube_scratch;
    Operand repeat = src_;
    repeat.cols = std::min(lanes(), src_.cols - first);
    repeat.address +=
        first / src_.block * (src_.code->is_strided ? src_.code->strides[1] : kBlockBytes);
    core_.gather_row(copy, repeat, row);
    for (int64_t col = lanes_ ? 0 : repeat.cols; col < lanes(); ++col) {
      if (!takes_part(first + col)) std::memset(copy + col * size, 0, size);
    }
    return copy;
  }

  // A group without a lane leaves its result as it was.
  void sum_groups() const {
    const int size = src_.itemsize;
    for (int64_t row = 0; row < src_.rows; ++row) {
      std::byte* const sums = load_repeat(row, 0);
      add_pairs(sums, lanes(), lanes() / group_);
      for (int64_t col = 0; col < src_.cols; ++col) {
        if (!takes_part(col)) continue;
        const int64_t at = col / group_ * size;
        std::memcpy(core_.rows(dst_).row(row) + at, sums + at, size);
        col |= group_ - 1;
      }
    }
  }

  void sum_all() const {
    const int size = src_.itemsize;
    const int64_t rows = std::bit_ceil(std::uint64_t(src_.rows));
    std::vector<std::byte> sums(rows * size + kOverread);
    for (int64_t row = 0; row < src_.rows; ++row) {
      for (int64_t first = 0; first < src_.cols; first += lanes()) {
        std::byte* const repeat = load_repeat(row, first);
        add_pairs(repeat, lanes(), 1);
        add(&sums[row * size], repeat, 1);
      }
    }
    add_pairs(sums.data(), rows, 1);
    std::memcpy(core_.data(dst_), sums.data(), size);
  }

  void find_extremes() {
    std::byte* const row_copy = core_.cube_scratch;
    for (int64_t row = 0; row < src_.rows; ++row) {
      core_.gather_row(row_copy, src_, row);
      const int64_t step = group_ ? group_ : src_.cols;
      for (int64_t first = 0; first < src_.cols; first += step) {
        for (int64_t col = first; col < std::min(first + step, src_.cols); ++col) {
          if (!takes_part(col)) continue;
          take(row_copy + col * src_.itemsize, group_ ? col - first : row * src_.pitch + col);
        }
        if (group_) finish(core_.rows(dst_).row(row) + first / step * width());
      }
    }
    if (!group_) finish(core_.data(dst_));
  }

  int width() const {
    return order_ == Order::VALUE ? dst_.itemsize : order_ == Order::INDEX ? 4 : 2 * dst_.itemsize;
  }

  // The first extreme is kept, and NaN wins.
  void take(const std::byte* element, int64_t index) {
    const double x = src_.dtype == Dtype::float32
                         ? *reinterpret_cast<const float*>(element)
                         : value_of(src_.dtype, element, core_.overflow.is_wide);
    if (is_empty_ ||
        (!std::isnan(value_) && !(combination_ == Combination::MAX ? x <= value_ : x >= value_))) {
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
  mutable std::vector<std::byte> odds_;
  double value_ = 0;
  std::uint32_t index_ = 0;
  bool is_empty_ = true;
};

}  // namespace

void run_reduction(const Core& core, const Instruction& instruction) {
  Reduction(core, instruction).run();
}

}  // namespace ascend
