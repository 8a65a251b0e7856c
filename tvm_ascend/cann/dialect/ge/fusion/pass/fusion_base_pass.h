// Passes as classes:  REG_FUSION_PASS(MyPass).Stage(ge::CustomPassStage::kAfterInferShape);
#pragma once

#include "ge/fusion/graph_rewriter.h"

namespace ge::fusion {

using GraphUniqPtr = std::unique_ptr<Graph>;

class FusionBasePass {
 public:
  virtual ~FusionBasePass() = default;

  // It is called for the model's graph, and then for each subgraph.
  virtual Status Run(GraphPtr& graph, CustomPassContext& context) = 0;
};

}  // namespace ge::fusion

namespace tvm_ascend {

template <class Make>
ge::PassRegistrationData FusionPass(const char* name, Make make) {
  return ge::PassRegistrationData(name).CustomPassFn(
      [make](ge::GraphPtr& graph, ge::CustomPassContext& context) {
        const std::unique_ptr<ge::fusion::FusionBasePass> pass(make());
        const auto failed = [&](ge::GraphPtr each) {
          const ge::Status status = pass->Run(each, context);
          return status == ge::NOT_CHANGED ? ge::SUCCESS : status;
        };
        if (const ge::Status status = failed(graph)) return status;
        for (const ge::GraphPtr& subgraph : graph->GetAllSubgraphs()) {
          if (const ge::Status status = failed(subgraph)) return status;
        }
        return ge::SUCCESS;
      });
}

// What a pattern pass and a decompose pass do at each place that they find.
template <class Meets, class Make>
ge::Status Rewrite(const Remote& place, ge::CustomPassContext& context, Meets meets, Make make) {
  if (!meets()) return place.Edit("decline", "MeetRequirements returned false");
  const ge::fusion::GraphUniqPtr replacement = make();
  if (replacement != nullptr) return place.Edit("replace", *replacement);
  if (context.GetErrorMessage().GetLength() == 0) context.SetErrorMessage("Replacement is null.");
  return ge::FAILED;
}

}  // namespace tvm_ascend

#define TVM_ASCEND_FUSION_PASS(name, ...)                                            \
  [[maybe_unused]] static const ::ge::PassReceiver TVM_ASCEND_UNIQUE(fusion_pass_) = \
      ::tvm_ascend::FusionPass(#name, [] { return new name(__VA_ARGS__); })
#define REG_FUSION_PASS(name) TVM_ASCEND_FUSION_PASS(name, )
