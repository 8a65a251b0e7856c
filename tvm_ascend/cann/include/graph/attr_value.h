// An attribute's value of any type.
#pragma once

#include "graph/tensor.h"

#if TVM_ASCEND_IS_CANN
// Code written for CANN counts on these.
using std::make_shared;
using std::map;
using std::pair;
using std::string;
using std::to_string;
using std::unique_ptr;
using std::vector;
#endif

namespace ge {

class AttrValue {
 public:
  // T is a number, a string, DataType, Tensor, or a vector of such.
  template <class T>
  graphStatus SetAttrValue(const T& value) {
    value_ = tvm_ascend::Value(value);
    return GRAPH_SUCCESS;
  }
  template <class T>
  graphStatus GetAttrValue(T& value) const {
    return value_.To(value) ? GRAPH_SUCCESS : GRAPH_FAILED;
  }

  tvm_ascend::Value ToValue() const { return value_; }
  bool FromValue(const tvm_ascend::Value& value) {
    value_ = value;
    return true;
  }

 private:
  tvm_ascend::Value value_;
};

}  // namespace ge
