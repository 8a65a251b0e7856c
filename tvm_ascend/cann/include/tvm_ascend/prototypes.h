// In an operator project, REG_OP exports its clauses, and the *_FUNC_REG macros their functions.
// op_strategies/plugin/project/prototypes.py and inference.py are the other end.
#pragma once

#include "graph/operator.h"
#include "tvm_ascend/plugin.h"

namespace tvm_ascend {

// A clause's kind, its name, and its other arguments.
struct Noted {
  template <class... Items>
  Noted(const Items&... items) : value(List(items...)) {}
  Value value;
};

inline bool Note(Value& clauses, const Noted& clause) {
  clauses.items.push_back(clause.value);
  return true;
}

template <class Op>
bool ExportPrototype(const char* type) {
  Exports().push_back({List("prototype", type, Op().noted_clauses), nullptr});
  return true;
}

// `function` gets the call as an Op. What it makes of the outputs goes back to the host.
template <class Op, class Function>
bool ExportFunction(const char* kind, const char* type, const char* name, Function function) {
  auto run = [function](Session session, const Value& call) -> uint32_t {
    Op op;
    op.Bind(session, call);
    const ge::graphStatus status = function(op);
    for (const ge::Operator::Described& each : op.Descriptions()) {
      if (each.is_input) continue;
      std::vector<std::pair<int64_t, int64_t>> range;
      each.desc.GetShapeRange(range);
      std::vector<int64_t> greatest;
      for (const auto& sizes : range) greatest.push_back(sizes.second);
      session.Call("output", each.port, each.dynamic_index, each.desc, greatest);
    }
    return status;
  };
  Exports().push_back({List(kind, type, name), run});
  return true;
}

inline ge::graphStatus InferLikeInput(ge::Operator& op, const char* input, const char* output) {
  return op.UpdateOutputDesc(output, op.GetInputDesc(input));
}

inline ge::graphStatus InferBroadcast(ge::Operator& op, const char* first, const char* second,
                                      const char* output) {
  std::vector<int64_t> dims = op.GetInputDesc(first).GetShape().GetDims();
  std::vector<int64_t> other = op.GetInputDesc(second).GetShape().GetDims();
  if (dims.size() < other.size()) dims.swap(other);
  other.insert(other.begin(), dims.size() - other.size(), 1);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t size = other[axis];
    if (size == 1 || size == dims[axis]) continue;
    if (dims[axis] == 1 || dims[axis] == ge::UNKNOWN_DIM) {
      dims[axis] = size;
    } else if (size != ge::UNKNOWN_DIM) {
      return ge::GRAPH_FAILED;
    }
  }
  ge::TensorDesc desc = op.GetOutputDesc(output);
  desc.SetShape(ge::Shape(dims));
  return op.UpdateOutputDesc(output, desc);
}

}  // namespace tvm_ascend

// clang-format off
#define TVM_ASCEND_CLAUSES public: ::tvm_ascend::Value noted_clauses = ::tvm_ascend::List();
#define TVM_ASCEND_CLAUSE(kind, name, ...) private:                                                \
  bool noted_##kind##_##name = ::tvm_ascend::Note(noted_clauses, {#kind, #name, __VA_ARGS__});     \
  void after_##kind##_##name() { Clause()
#define DATATYPE(symbol, ...) End(); }                                                             \
  bool TVM_ASCEND_UNIQUE(noted_symbol_) =                                                          \
      ::tvm_ascend::Note(noted_clauses, {"datatype", #symbol, #__VA_ARGS__});                      \
  void TVM_ASCEND_UNIQUE(after_symbol_)() { Clause()
#define TVM_ASCEND_EXPORT [[maybe_unused]] static const bool TVM_ASCEND_UNIQUE(exported_) =
#define OP_END_FACTORY_REG(name) End(); } };                                                       \
  TVM_ASCEND_EXPORT ::tvm_ascend::ExportPrototype<name>(#name); }

#define IMPLEMT_COMMON_INFERFUNC(name) static ::ge::graphStatus name(::ge::Operator& op)
#define IMPLEMT_INFERFUNC(type, name) static ::ge::graphStatus name(::ge::op::type& op)
#define IMPLEMT_INFERFORMAT_FUNC(type, name) IMPLEMT_INFERFUNC(type, name)
#define IMPLEMT_VERIFIER(type, name) static ::ge::graphStatus name(::ge::op::type op)

#define COMMON_INFER_FUNC_REG(name, ...) TVM_ASCEND_EXPORT                                         \
  ::tvm_ascend::ExportFunction<::ge::Operator>(                                                    \
      "infer", #name, #__VA_ARGS__, [](::ge::Operator& call) { return (__VA_ARGS__)(call); })
#define INFER_FUNC_REG(name, function) TVM_ASCEND_EXPORT                                           \
  ::tvm_ascend::ExportFunction<::ge::op::name>(                                                    \
      "infer", #name, #function, [](::ge::op::name& call) { return function(call); })
#define VERIFY_FUNC_REG(name, function) TVM_ASCEND_EXPORT                                          \
  ::tvm_ascend::ExportFunction<::ge::op::name>(                                                    \
      "verify", #name, #function, [](::ge::op::name& call) { return function(call); })

// Every tensor here is row-major, so there is no format to infer.
#define INFER_FORMAT_FUNC_REG(name, function) static_assert(sizeof(&function) > 0)

#define ELMTWISE_INFER_SHAPEANDTYPE(input, output)                                                 \
  [](::ge::Operator given) { return ::tvm_ascend::InferLikeInput(given, input, output); }
#define BROADCAST_INFER(first, second, output)                                                     \
  [](::ge::Operator given) { return ::tvm_ascend::InferBroadcast(given, first, second, output); }
// clang-format on
