// REG_OP declares the class ge::op::Type. Only in the build of an operator project does it register
// the prototype. Elsewhere dtypes, defaults and inference are those of the one that is loaded.
#pragma once

#include "graph/operator.h"

// clang-format off
#define TVM_ASCEND_OP(space, name, type)                                                           \
  namespace space {                                                                                \
  class name : public ::ge::Operator {                                                             \
    using Self = name;                                                                             \
   public:                                                                                         \
    explicit name(const ::ge::AscendString& node_name) : Operator(node_name, type) {}              \
    name() : Operator(type) {}                                                                     \
    TVM_ASCEND_CLAUSES TVM_ASCEND_CLAUSE(op, name, )
#define REG_OP(name) TVM_ASCEND_OP(op, name, "custom." #name)

#if TVM_ASCEND_IS_PROJECT
#include "tvm_ascend/prototypes.h"
#else
#define TVM_ASCEND_CLAUSES
#define TVM_ASCEND_CLAUSE(kind, name, ...) private: void after_##kind##_##name() { Clause()
#define DATATYPE(...) End(); Clause()
#define OP_END_FACTORY_REG(name) End(); } }; }
#endif

#define TVM_ASCEND_INPUT(kind, name, ...) End(); }                                                 \
  bool has_input_##name = DeclarePort(true, #name, false);                                         \
 public:                                                                                           \
  static const char* name_in_##name() { return #name; }                                            \
  Self& set_input_##name(const Operator& source, uint32_t output = 0) {                            \
    return SetInput(#name, source, output), *this;                                                 \
  }                                                                                                \
  Self& set_input_##name(const Operator& source, const ::ge::AscendString& output) {               \
    return SetInput(#name, source, output), *this;                                                 \
  }                                                                                                \
  Self& set_input_##name##_by_name(const Operator& source, const ::ge::AscendString& output) {     \
    return SetInput(#name, source, output), *this;                                                 \
  }                                                                                                \
  ::ge::TensorDesc get_input_desc_##name() const { return GetInputDescByName(#name); }             \
  ::ge::graphStatus update_input_desc_##name(const ::ge::TensorDesc& desc) {                       \
    return UpdateInputDesc(#name, desc);                                                           \
  }                                                                                                \
  TVM_ASCEND_CLAUSE(kind, name, #__VA_ARGS__)

#define TVM_ASCEND_OUTPUT(name, ...) End(); }                                                      \
  bool has_output_##name = DeclarePort(false, #name, false);                                       \
 public:                                                                                           \
  static const char* name_out_##name() { return #name; }                                           \
  ::ge::TensorDesc get_output_desc_##name() const { return GetOutputDescByName(#name); }           \
  ::ge::graphStatus update_output_desc_##name(const ::ge::TensorDesc& desc) {                      \
    return UpdateOutputDesc(#name, desc);                                                          \
  }                                                                                                \
  TVM_ASCEND_CLAUSE(output, name, #__VA_ARGS__)

#define TVM_ASCEND_DYNAMIC(side, Side, is_input, name) End(); }                                    \
  bool has_dynamic_##side##_##name = DeclarePort(is_input, #name, true);                           \
 public:                                                                                           \
  Self& create_dynamic_##side##_##name(uint32_t count, bool = true) {                              \
    return SetCount(is_input, #name, count), *this;                                                \
  }                                                                                                \
  ::ge::TensorDesc get_dynamic_##side##_desc_##name(uint32_t index) const {                        \
    return GetDynamic##Side##Desc(#name, index);                                                   \
  }                                                                                                \
  ::ge::graphStatus update_dynamic_##side##_desc_##name(uint32_t index,                            \
                                                        const ::ge::TensorDesc& desc) {            \
    return UpdateDynamic##Side##Desc(#name, index, desc);                                          \
  }

// A port's place is always that of its clause, whatever `byindex` is told.
#define TVM_ASCEND_DYNAMIC_INPUT(name, ...) TVM_ASCEND_DYNAMIC(input, Input, true, name)           \
  Self& create_dynamic_input_byindex_##name(uint32_t count, size_t) {                              \
    return create_dynamic_input_##name(count);                                                     \
  }                                                                                                \
  Self& set_dynamic_input_##name(uint32_t index, const Operator& source,                           \
                                 const ::ge::AscendString& output = {}) {                          \
    return SetInput(#name, index, source, output), *this;                                          \
  }                                                                                                \
  TVM_ASCEND_CLAUSE(dynamic_input, name, #__VA_ARGS__)

#define TVM_ASCEND_DYNAMIC_OUTPUT(name, ...) TVM_ASCEND_DYNAMIC(output, Output, false, name)       \
  TVM_ASCEND_CLAUSE(dynamic_output, name, #__VA_ARGS__)

// A port may have a list of dtypes, or only a name. As at the vendor's, the list is only text.
#define INPUT(...) TVM_ASCEND_INPUT(input, __VA_ARGS__, )
#define OPTIONAL_INPUT(...) TVM_ASCEND_INPUT(optional_input, __VA_ARGS__, )
#define DYNAMIC_INPUT(...) TVM_ASCEND_DYNAMIC_INPUT(__VA_ARGS__, )
#define OUTPUT(...) TVM_ASCEND_OUTPUT(__VA_ARGS__, )
#define DYNAMIC_OUTPUT(...) TVM_ASCEND_DYNAMIC_OUTPUT(__VA_ARGS__, )

#define TVM_ASCEND_ATTR(name, type, ...) End(); } public:                                          \
  static const char* name_attr_##name() { return #name; }                                          \
  Self& set_attr_##name(const Given<Op##type>& value) { return SetAttr(#name, value), *this; }     \
  Op##type get_attr_##name() const {                                                               \
    return AttrOr(#name, Op##type(__VA_ARGS__), sizeof #__VA_ARGS__ > 1);                          \
  }                                                                                                \
  template <class T>                                                                               \
  ::ge::graphStatus get_attr_##name(T& value) const {                                              \
    return ::tvm_ascend::Value(get_attr_##name()).To(value) ? 0 : ::ge::GRAPH_FAILED;              \
  }

#define ATTR(name, type, ...) TVM_ASCEND_ATTR(name, type, __VA_ARGS__)                             \
  TVM_ASCEND_CLAUSE(attr, name, #type, Op##type(__VA_ARGS__), )
#define REQUIRED_ATTR(name, type) TVM_ASCEND_ATTR(name, type, )                                    \
  TVM_ASCEND_CLAUSE(required_attr, name, #type, )

// clang-format on
