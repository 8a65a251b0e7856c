#include "ranges.h"

#include <algorithm>
#include <iterator>

#include "errors.h"
#include "variant.h"

namespace ascend::module {
namespace {

int64_t value_of(const GivenSize& size) {
  const Result* run = current_result();
  if (!run || size.number >= std::ssize(run->sizes)) {
    throw Error("A model for a range of sizes is run without its sizes.");
  }
  return std::clamp<int64_t>(run->sizes[size.number] - size.skipped, 0, size.capacity);
}

template <typename Triple>
std::vector<Triple> read_triples(const Json* list) {
  std::vector<Triple> found;
  for (size_t i = 0; list && i < list->array().size(); ++i) {
    const auto field = [&](int at) {
      return list->array()[i].array().at(at).integer(0, INT64_MAX);
    };
    found.push_back({field(0), field(1), field(2)});
  }
  return found;
}

}  // namespace

std::vector<std::span<std::byte>> Padding::within(std::span<std::byte> tensor,
                                                  int64_t elements) const {
  std::vector<std::span<std::byte>> gaps;
  const int64_t item = std::ssize(tensor) / elements;
  for (const auto& [stride, capacity, number] : bounds) {
    const int64_t period = stride * capacity, valid = stride * value_of({number, 0, capacity});
    for (int64_t start = 0; valid < period && start + period <= elements; start += period) {
      gaps.push_back(tensor.subspan((start + valid) * item, (period - valid) * item));
    }
  }
  return gaps;
}

std::vector<GivenSize> read_sizes(const Json* list) { return read_triples<GivenSize>(list); }

std::vector<Padding> read_paddings(const Json* list) {
  std::vector<Padding> paddings;
  for (size_t i = 0; list && i < list->array().size(); ++i) {
    const Json& fields = list->array()[i];
    paddings.push_back({fields["argument"].integer(0, INT32_MAX),
                        read_triples<Padding::Bound>(fields.find("bounds")),
                        fields["is_read"].boolean()});
  }
  return paddings;
}

std::vector<int64_t> in_this_run(std::span<const GivenSize> sizes) {
  std::vector<int64_t> values;
  std::ranges::transform(sizes, std::back_inserter(values), value_of);
  return values;
}

}  // namespace ascend::module
