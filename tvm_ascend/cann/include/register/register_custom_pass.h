// Custom passes:
//
//   ge::Status Fuse(ge::GraphPtr& graph, ge::CustomPassContext& context);
//   REGISTER_CUSTOM_PASS("Fuse").CustomPassFn(Fuse).Stage(ge::CustomPassStage::kAfterInferShape);
#pragma once

#include "graph/graph.h"
#include "tvm_ascend/plugin.h"

namespace ge {

enum class CustomPassStage : uint32_t {
  kBeforeInferShape = 0,
  kAfterInferShape = 1,
  kAfterBuiltinFusionPass = 3
};

class CustomPassContext {
 public:
  explicit CustomPassContext(tvm_ascend::Session session) : session_(session) {}

  // The cause to show when the pass then returns a failing status.
  void SetErrorMessage(const AscendString& message) {
    message_ = message;
    session_.Call("set_error_message", message);
  }

  AscendString GetErrorMessage() const { return message_; }

 private:
  tvm_ascend::Session session_;
  AscendString message_;
};

using CustomPassFunc = std::function<Status(GraphPtr&, CustomPassContext&)>;

class PassRegistrationData {
 public:
  explicit PassRegistrationData(std::string name) : name_(std::move(name)) {}

  PassRegistrationData& CustomPassFn(CustomPassFunc function) {
    function_ = std::move(function);
    return *this;
  }

  PassRegistrationData& Stage(CustomPassStage stage) {
    stage_ = stage;
    return *this;
  }

 private:
  friend class PassReceiver;

  std::string name_;
  CustomPassFunc function_;
  CustomPassStage stage_ = CustomPassStage::kBeforeInferShape;
};

class PassReceiver {
 public:
  TVM_ASCEND_LOCAL PassReceiver(const PassRegistrationData& data) {
    auto run = [function = data.function_](tvm_ascend::Session session,
                                           const tvm_ascend::Value& root) {
      if (!function) throw std::logic_error("REGISTER_CUSTOM_PASS was given no CustomPassFn");
      GraphPtr graph = std::make_shared<Graph>(session, root.number);
      CustomPassContext context(session);
      return function(graph, context);
    };
    tvm_ascend::Exports().push_back(
        {tvm_ascend::List("pass", data.name_, static_cast<uint32_t>(data.stage_)), run});
  }
};

}  // namespace ge

#define REGISTER_CUSTOM_PASS(name)                                                   \
  [[maybe_unused]] static const ::ge::PassReceiver TVM_ASCEND_UNIQUE(custom_pass_) = \
      ::ge::PassRegistrationData(name)
