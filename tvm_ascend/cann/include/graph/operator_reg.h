// REG_OP declares the class ge::op::Type. It registers nothing: dtypes, defaults and inference
// are those of the prototype that tvm-ascend has loaded.
#pragma once

#include "graph/operator.h"

// clang-format off
#define TVM_ASCEND_OP(space, name, type)                                                  \
  namespace space {                                                                       \
  class name : public ::ge::Operator {                                                    \
    using Self = name;                                                                    \
   public:                                                                                \
    explicit name(const ::ge::AscendString& node_name = {}) : Operator(node_name, type) {} \
    TVM_ASCEND_CLAUSE(op, name)
#define TVM_ASCEND_CLAUSE(kind, name) private: void after_##kind##_##name() { Clause()

#define REG_OP(name) TVM_ASCEND_OP(op, name, "custom." #name)
#define OP_END_FACTORY_REG(name) End(); } }; }

// Types are inferred, so a description changes nothing.
#define TVM_ASCEND_INPUT(name, ...) End(); } public:                                      \
  ::ge::graphStatus update_input_desc_##name(const ::ge::TensorDesc&) { return 0; }       \
  TVM_ASCEND_CLAUSE(input, name)

#define TVM_ASCEND_OUTPUT(name, ...) End(); }                                             \
  bool has_output_##name = DeclareOutput(#name, false);                                   \
 public:                                                                                  \
  ::ge::graphStatus update_output_desc_##name(const ::ge::TensorDesc&) { return 0; }      \
  TVM_ASCEND_CLAUSE(output, name)

#define TVM_ASCEND_DYNAMIC_INPUT(name, ...) End(); } public:                              \
  Self& create_dynamic_input_##name(uint32_t n) { SetCount(#name, n); return *this; }     \
  TVM_ASCEND_CLAUSE(input, name)

#define TVM_ASCEND_DYNAMIC_OUTPUT(name, ...) End(); }                                     \
  bool has_output_##name = DeclareOutput(#name, true);                                    \
 public:                                                                                  \
  Self& create_dynamic_output_##name(uint32_t n) { SetCount(#name, n); return *this; }    \
  TVM_ASCEND_CLAUSE(output, name)

// A port may have a list of dtypes, or only a name.
#define INPUT(...) TVM_ASCEND_INPUT(__VA_ARGS__, )
#define OPTIONAL_INPUT(...) TVM_ASCEND_INPUT(__VA_ARGS__, )
#define DYNAMIC_INPUT(...) TVM_ASCEND_DYNAMIC_INPUT(__VA_ARGS__, )
#define OUTPUT(...) TVM_ASCEND_OUTPUT(__VA_ARGS__, )
#define DYNAMIC_OUTPUT(...) TVM_ASCEND_DYNAMIC_OUTPUT(__VA_ARGS__, )

#define REQUIRED_ATTR(name, type) End(); } public:                                        \
  Self& set_attr_##name(const Op##type& value) { SetAttr(#name, value); return *this; }   \
  TVM_ASCEND_CLAUSE(attr, name)
#define ATTR(name, type, ...) REQUIRED_ATTR(name, type)

#define DATATYPE(...) End(); Clause()
// clang-format on
