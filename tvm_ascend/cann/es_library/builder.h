// What a graph builder has recorded.
#pragma once

#include <deque>
#include <map>
#include <variant>
#include <vector>

#include "json_text.h"

namespace eager {

// The file has the inputs first, so the numbers of the other steps are known only at the end.
using Text = std::vector<std::variant<std::string, const EsCTensorHolder*>>;

struct Input {
  std::string name, dtype, shape;
};

struct Output {
  std::string name;
  const EsCTensorHolder* tensor;
};

// Keeps a builder's first failure, as the later ones follow from it.
void fail(EsCGraphBuilder* builder, const std::string& cause);

// No exception may reach C. Returns whether `work` has been done.
template <class Work>
bool attempt(EsCGraphBuilder* builder, Work work) {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    fail(builder, error.what());
    return false;
  }
}

}  // namespace eager

struct EsCTensorHolder {
  EsCGraphBuilder* builder;
  bool is_input;
  int64_t step;  // among the inputs, or among the other steps
  int64_t output;
};

struct EsCGraphBuilder {
  std::string name, failure;
  std::map<int64_t, eager::Input> inputs;
  std::map<int64_t, eager::Output> outputs;
  std::vector<eager::Text> steps;
  std::deque<EsCTensorHolder> tensors;
  std::deque<std::vector<EsCTensorHolder*>> lists;  // of dynamic outputs
};
