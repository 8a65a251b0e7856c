// Eager Style: the operators that are part of a graph's structure, and so have no prototype.
#pragma once

#include "ge/es_graph_builder.h"

namespace ge::es {

// Without a value it stands, in a pattern, for any constant.
inline EsTensorHolder Const(const EsGraphBuilder& owner, std::unique_ptr<Tensor> value = nullptr) {
  const bool has_value = value != nullptr && value->IsValid() == GRAPH_SUCCESS;
  return owner.GetCGraphBuilder()->Make(
      "constant", has_value ? tvm_ascend::Value(*value) : tvm_ascend::Value(),
      tvm_ascend::FormatName(has_value ? value->GetFormat() : FORMAT_ND));
}

inline EsTensorHolder Assign(const EsTensorLike& ref, const EsTensorLike& value,
                             bool /* validate_shape */ = true, bool /* use_locking */ = false) {
  return EsCall("Assign").Input("ref", ref).Input("value", value).Output();
}

inline std::vector<EsTensorHolder> If(const EsTensorLike& cond,
                                      const std::vector<EsTensorHolder>& input, int64_t output_num,
                                      std::unique_ptr<Graph> then_branch,
                                      std::unique_ptr<Graph> else_branch) {
  EsCall call("If");
  call.Input("cond", cond).Input("input", input);
  return call.Body("then_branch", then_branch).Body("else_branch", else_branch).Outputs(output_num);
}

inline std::vector<EsTensorHolder> While(const std::vector<EsTensorHolder>& input,
                                         int64_t output_num, std::unique_ptr<Graph> cond,
                                         std::unique_ptr<Graph> body,
                                         int64_t /* parallel_iterations */ = 10) {
  EsCall call("While");
  return call.Input("input", input).Body("cond", cond).Body("body", body).Outputs(output_num);
}

#define TVM_ASCEND_COLLECTIVE(name)                                                       \
  template <class... Arguments>                                                           \
  EsTensorHolder name(const Arguments&...) {                                              \
    static_assert(sizeof...(Arguments) < 0,                                               \
                  #name " is a collective operator, and tvm-ascend simulates one chip."); \
    return {};                                                                            \
  }
TVM_ASCEND_COLLECTIVE(HcomAllGather)
TVM_ASCEND_COLLECTIVE(HcomAllReduce)
TVM_ASCEND_COLLECTIVE(HcomAllToAll)
TVM_ASCEND_COLLECTIVE(HcomAllToAllV)
TVM_ASCEND_COLLECTIVE(HcomBroadcast)
TVM_ASCEND_COLLECTIVE(HcomReceive)
TVM_ASCEND_COLLECTIVE(HcomReduce)
TVM_ASCEND_COLLECTIVE(HcomReduceScatter)
TVM_ASCEND_COLLECTIVE(HcomSend)
#undef TVM_ASCEND_COLLECTIVE

}  // namespace ge::es
