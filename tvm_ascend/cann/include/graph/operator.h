// The recipe for a node, which Graph::AddNodeByOp carries out.
#pragma once

#include "graph/tensor.h"

namespace ge {

class Operator {
 public:
  // `type` is that of any prototype or ONNX operator. An empty name is chosen by the graph.
  Operator(const AscendString& name, const AscendString& type) : name_(name), type_(type) {}

  template <class T>
  Operator& SetAttr(const AscendString& name, const T& value) {
    attrs_.items.push_back(tvm_ascend::List(name, value));
    return *this;
  }

  tvm_ascend::Value ToValue() const {
    return tvm_ascend::List(type_, name_, attrs_, counts_, outputs_);
  }

 protected:
  // The types of attributes, by their names in REG_OP.
  using OpInt = int64_t;
  using OpFloat = float;
  using OpBool = bool;
  using OpString = AscendString;
  using OpAscendString = AscendString;
  using OpType = DataType;
  using OpTensor = Tensor;
  using OpListInt = std::vector<OpInt>;
  using OpListFloat = std::vector<OpFloat>;
  using OpListBool = std::vector<OpBool>;
  using OpListString = std::vector<std::string>;
  using OpListAscendString = std::vector<AscendString>;
  using OpListType = std::vector<OpType>;
  using OpListTensor = std::vector<OpTensor>;
  using OpListListInt = std::vector<OpListInt>;
  using OpListListFloat = std::vector<OpListFloat>;

  // REG_OP's clauses are joined by dots: each ends a function that the one before it began.
  struct Clause {
    void End() {}
  };

  void SetCount(const char* port, uint32_t count) {
    counts_.items.push_back(tvm_ascend::List(port, count));
  }

  bool DeclareOutput(const char* port, bool is_dynamic) {
    outputs_.items.push_back(tvm_ascend::List(port, is_dynamic));
    return true;
  }

 private:
  AscendString name_, type_;
  tvm_ascend::Value attrs_ = tvm_ascend::List();
  tvm_ascend::Value counts_ = tvm_ascend::List();
  tvm_ascend::Value outputs_ = tvm_ascend::List();
};

}  // namespace ge
