// Statuses, element types and strings.
#pragma once

// Code written for CANN counts on these.
#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tvm_ascend/message.h"

namespace ge {

using namespace tvm_ascend::types;

#if TVM_ASCEND_IS_CANN || TVM_ASCEND_IS_PROJECT
using std::function;
using std::shared_ptr;
using std::string;
using std::vector;
#endif

using char_t = char;
using float32_t = float;
using float64_t = double;
using Status = uint32_t;
using graphStatus = uint32_t;

constexpr graphStatus GRAPH_SUCCESS = 0;
constexpr graphStatus GRAPH_FAILED = 0xFFFFFFFF;
constexpr graphStatus GRAPH_NOT_CHANGED = 1343242304;
constexpr graphStatus GRAPH_PARAM_INVALID = 50331649;
constexpr Status SUCCESS = GRAPH_SUCCESS;
constexpr Status FAILED = GRAPH_FAILED;

enum Placement { kPlacementHost = 0, kPlacementDevice = 1, kPlacementEnd = 2 };

class AscendString {
 public:
  AscendString() = default;
  AscendString(const char* text) : text_(text ? text : "") {}
  AscendString(const char* text, size_t length) : text_(text ? std::string(text, length) : "") {}
  AscendString(std::string text) : text_(std::move(text)) {}

  const char* GetString() const { return text_.c_str(); }
  size_t GetLength() const { return text_.size(); }
  size_t Hash() const { return std::hash<std::string>()(text_); }
  size_t Find(const AscendString& part) const { return text_.find(part.text_); }

  friend bool operator==(const AscendString& a, const AscendString& b) {
    return a.text_ == b.text_;
  }
  friend bool operator!=(const AscendString& a, const AscendString& b) {
    return a.text_ != b.text_;
  }
  friend bool operator<(const AscendString& a, const AscendString& b) { return a.text_ < b.text_; }
  friend bool operator>(const AscendString& a, const AscendString& b) { return b < a; }
  friend bool operator<=(const AscendString& a, const AscendString& b) { return !(b < a); }
  friend bool operator>=(const AscendString& a, const AscendString& b) { return !(a < b); }

  tvm_ascend::Value ToValue() const { return text_; }
  bool FromValue(const tvm_ascend::Value& value) { return value.To(text_); }

 private:
  std::string text_;
};

}  // namespace ge

template <>
struct std::hash<ge::AscendString> {
  size_t operator()(const ge::AscendString& text) const { return text.Hash(); }
};
