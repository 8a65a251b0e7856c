// Statuses, element types and strings.
#pragma once

#include "tvm_ascend/message.h"

namespace ge {

using namespace tvm_ascend::types;

using char_t = char;
using Status = uint32_t;
using graphStatus = uint32_t;

constexpr graphStatus GRAPH_SUCCESS = 0;
constexpr graphStatus GRAPH_FAILED = 0xFFFFFFFF;
constexpr Status SUCCESS = GRAPH_SUCCESS;
constexpr Status FAILED = GRAPH_FAILED;

class AscendString {
 public:
  AscendString() = default;
  AscendString(const char* text) : text_(text ? text : "") {}
  AscendString(std::string text) : text_(std::move(text)) {}

  const char* GetString() const { return text_.c_str(); }
  size_t GetLength() const { return text_.size(); }

  friend bool operator==(const AscendString& a, const AscendString& b) {
    return a.text_ == b.text_;
  }
  friend bool operator!=(const AscendString& a, const AscendString& b) {
    return a.text_ != b.text_;
  }
  friend bool operator<(const AscendString& a, const AscendString& b) { return a.text_ < b.text_; }

  tvm_ascend::Value ToValue() const { return text_; }
  bool FromValue(const tvm_ascend::Value& value) { return value.To(text_); }

 private:
  std::string text_;
};

}  // namespace ge
