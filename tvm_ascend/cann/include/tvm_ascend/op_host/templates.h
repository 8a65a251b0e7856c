// The template parameters of a kernel, and the tiling key that stands for a choice of arguments.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace tvm_ascend::op_host {

using Numbers = std::vector<uint64_t>;

struct TemplateParameter {
  const char* name;
  std::string kind;  // "type", "number", "listed", "cores" or "note"
  uint64_t bits;     // in the key, which holds a "listed" argument's position and any other itself
  Numbers values;
};

// `words` are a form, and then ranges (0), single values (1), or ranges and single values (2).
inline Numbers Listed(const Numbers& words) {
  Numbers values;
  size_t next = 1;
  if (words.at(0) != 1) {
    for (next = 2; next < 2 + 2 * words.at(1); next += 2) {
      for (uint64_t n = words.at(next); n <= words.at(next + 1); ++n) values.push_back(n);
    }
  }
  if (words[0] != 0) values.insert(values.end(), words.begin() + next, words.end());
  return values;
}

struct Template {
  Template(const char* name, std::vector<TemplateParameter> parameters)
      : name(name), parameters(std::move(parameters)) {
    All().push_back(this);
  }

  static std::vector<const Template*>& All() {
    static std::vector<const Template*> all;
    return all;
  }
  static const Template*& LastUsed() {
    static const Template* used = nullptr;
    return used;
  }

  template <class... Arguments>
  uint64_t Key(Arguments... arguments) const {
    return KeyOf({static_cast<uint64_t>(arguments)...});
  }

  uint64_t KeyOf(const Numbers& arguments) const {
    if (arguments.size() != parameters.size()) {
      throw std::invalid_argument("ASCENDC_TPL_ARGS_DECL has " + std::to_string(parameters.size()) +
                                  " parameters, and the tiling key is made of " +
                                  std::to_string(arguments.size()));
    }
    uint64_t key = 0, shift = 0;
    for (size_t n = 0; n < arguments.size(); ++n) {
      const auto& [label, kind, bits, values] = parameters[n];
      uint64_t code = arguments[n];
      if (kind == "listed") code = std::find(values.begin(), values.end(), code) - values.begin();
      if (shift + bits > 64) throw std::length_error("the tiling key needs more than 64 bits");
      if ((kind == "listed" && code == values.size()) || (bits < 64 && code >> bits)) {
        throw std::invalid_argument("ASCENDC_TPL_ARGS_DECL does not allow " + std::string(label) +
                                    " = " + std::to_string(arguments[n]));
      }
      key |= code << shift;
      shift += bits;
    }
    LastUsed() = this;
    return key;
  }

  const char* name;
  std::vector<TemplateParameter> parameters;
  std::vector<std::vector<TemplateParameter>> selections;  // the combinations that are built
};

}  // namespace tvm_ascend::op_host
