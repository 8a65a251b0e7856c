// Sets of bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace tvm_ascend::kernel {

struct Span {
  int64_t begin, end;
};

class Intervals {
 public:
  void Add(Span span) {
    auto next = ends_.upper_bound(span.begin), at = next;
    if (next == ends_.begin() || (--at)->second < span.begin) {
      at = ends_.emplace_hint(next, span.begin, span.end);
    }
    for (; next != ends_.end() && next->first <= span.end; next = ends_.erase(next)) {
      span.end = std::max(span.end, next->second);
    }
    at->second = std::max(at->second, span.end);
  }

  bool Overlaps(Span span) const {
    const auto next = ends_.lower_bound(span.end);
    return next != ends_.begin() && std::prev(next)->second > span.begin;
  }

  // The first bytes of the span that the set lacks. They are none if it has them all.
  Span FirstGap(Span span) const {
    const auto next = ends_.upper_bound(span.begin);
    if (next != ends_.begin()) span.begin = std::max(span.begin, std::prev(next)->second);
    if (next != ends_.end()) span.end = std::min(span.end, next->first);
    return {span.begin, std::max(span.begin, span.end)};
  }

  void ForEachGap(Span span, auto visit) const {
    for (Span gap; gap = FirstGap(span), gap.begin < gap.end; span.begin = gap.end) visit(gap);
  }

  auto begin() const { return ends_.begin(); }
  auto end() const { return ends_.end(); }

 private:
  std::map<int64_t, int64_t> ends_;  // by beginning; no two touch
};

}  // namespace tvm_ascend::kernel
