// A pass that puts a graph in the place of single nodes of some types.
#pragma once

#include "ge/fusion/pass/fusion_base_pass.h"

namespace ge::fusion {

// `Context` is CustomPassContext in the second version, whose functions are also given that.
template <class... Context>
class BasicDecomposePass : public FusionBasePass {
 public:
  explicit BasicDecomposePass(const std::vector<AscendString>& op_types) : op_types_(op_types) {}

  Status Run(GraphPtr& graph, CustomPassContext& context) override {
    for (const GNode& node : graph->Remote().Several<GNode>("nodes_of_types", op_types_)) {
      const Status status = tvm_ascend::Rewrite(
          node.Remote(), context,
          [&] { return MeetRequirements(node, static_cast<Context&>(context)...); },
          [&] { return Replacement(node, static_cast<Context&>(context)...); });
      if (status != SUCCESS) return status;
    }
    return SUCCESS;
  }

 protected:
  virtual bool MeetRequirements(const GNode&, Context&...) { return true; }
  virtual GraphUniqPtr Replacement(const GNode& node, Context&...) = 0;

 private:
  std::vector<AscendString> op_types_;
};

using DecomposePass = BasicDecomposePass<>;
using DecomposePassV2 = BasicDecomposePass<CustomPassContext>;

}  // namespace ge::fusion

namespace tvm_ascend {

inline std::vector<ge::AscendString> OpTypes(std::vector<ge::AscendString> types) { return types; }
inline std::vector<ge::AscendString> OpTypes(std::initializer_list<const char*> types) {
  return {types.begin(), types.end()};
}

}  // namespace tvm_ascend

#define REG_DECOMPOSE_PASS(name, ...) \
  TVM_ASCEND_FUSION_PASS(name, ::tvm_ascend::OpTypes(__VA_ARGS__))
