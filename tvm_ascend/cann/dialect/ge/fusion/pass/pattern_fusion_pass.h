// A pass that says what to find, whether a match qualifies, and what takes its place.
#pragma once

#include "ge/fusion/pass/fusion_base_pass.h"

namespace ge::fusion {

using PatternUniqPtr = std::unique_ptr<Pattern>;

// `Context` is CustomPassContext in the second version, whose functions are also given that.
template <class... Context>
class BasicPatternFusionPass : public FusionBasePass {
 public:
  BasicPatternFusionPass() = default;
  explicit BasicPatternFusionPass(std::unique_ptr<PatternMatcherConfig> config)
      : config_(config ? *config : PatternMatcherConfig()) {}

  Status Run(GraphPtr& graph, CustomPassContext& context) override {
    for (PatternUniqPtr& pattern : Patterns()) {
      auto config = std::make_unique<PatternMatcherConfig>(config_);
      PatternMatcher matcher(std::move(pattern), graph, std::move(config));
      while (const std::unique_ptr<MatchResult> match = matcher.MatchNext()) {
        const Status status = tvm_ascend::Rewrite(
            match->Remote(), context,
            [&] { return MeetRequirements(match, static_cast<Context&>(context)...); },
            [&] { return Replacement(match, static_cast<Context&>(context)...); });
        if (status != SUCCESS) return status;
      }
      if (matcher.GetStatus() != SUCCESS) return FAILED;
    }
    return SUCCESS;
  }

 protected:
  virtual std::vector<PatternUniqPtr> Patterns() = 0;
  virtual bool MeetRequirements(const std::unique_ptr<MatchResult>&, Context&...) { return true; }
  virtual GraphUniqPtr Replacement(const std::unique_ptr<MatchResult>& match, Context&...) = 0;

 private:
  PatternMatcherConfig config_;
};

using PatternFusionPass = BasicPatternFusionPass<>;
using PatternFusionPassV2 = BasicPatternFusionPass<CustomPassContext>;

}  // namespace ge::fusion
