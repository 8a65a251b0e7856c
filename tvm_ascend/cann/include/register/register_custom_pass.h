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
  kAfterAssignLogicStream = 2,
  kAfterBuiltinFusionPass = 3,
  kAfterOriginGraphOptimize = 4,
  kCompatibleInherited = 5
};

#if TVM_ASCEND_IS_CANN
constexpr Status NOT_CHANGED = GRAPH_NOT_CHANGED;
constexpr int64_t INVALID_STREAM_ID = -1;
#endif

class CustomPassContext {
 public:
  explicit CustomPassContext(tvm_ascend::Session session, AscendString name = {})
      : session_(session), name_(std::move(name)) {}

  AscendString GetPassName() const { return name_; }
  void SetPassName(const AscendString& name) { name_ = name; }

  // An option of the Session whose graph is being compiled. It fails for one that was not given.
  graphStatus GetOptionValue(const AscendString& name, AscendString& value) const {
    if (!tvm_ascend::kCann) return GRAPH_FAILED;
    const tvm_ascend::Reply reply = session_.Call("option", name);
    return reply.ok && reply.value.To(value) ? GRAPH_SUCCESS : GRAPH_FAILED;
  }

  // The cause to show when the pass then returns a failing status.
  void SetErrorMessage(const AscendString& message) {
    message_ = message;
    session_.Call("set_error_message", message);
  }

  AscendString GetErrorMessage() const { return message_; }

 private:
  tvm_ascend::Session session_;
  AscendString name_, message_;
};

// All launches are on one stream, so the numbers are only kept to be read back.
class StreamPassContext : public CustomPassContext {
 public:
  using CustomPassContext::CustomPassContext;

  int64_t AllocateNextStreamId() { return ++last_; }
  int64_t GetCurrMaxStreamId() const { return last_; }

  int64_t GetStreamId(const GNode& node) const {
    const auto found = streams_.find(node.Remote().handle);
    return found == streams_.end() ? 0 : found->second;
  }

  graphStatus SetStreamId(const GNode& node, int64_t stream) {
    if (stream < 0 || stream > last_) return GRAPH_FAILED;
    streams_[node.Remote().handle] = stream;
    return GRAPH_SUCCESS;
  }

 private:
  std::map<int64_t, int64_t> streams_;
  int64_t last_ = 0;
};

using CustomPassFunc = std::function<Status(GraphPtr&, CustomPassContext&)>;
using CustomAllocateStreamPassFunc =
    std::function<Status(const ConstGraphPtr&, StreamPassContext&)>;

class PassRegistrationData {
 public:
  explicit PassRegistrationData(std::string name) : name_(std::move(name)) {}

  PassRegistrationData& CustomPassFn(CustomPassFunc function) {
    function_ = std::move(function);
    return *this;
  }

  PassRegistrationData& CustomAllocateStreamPassFn(CustomAllocateStreamPassFunc function) {
    stage_ = CustomPassStage::kAfterAssignLogicStream;
    return CustomPassFn([function](GraphPtr& graph, CustomPassContext& plain) {
      const tvm_ascend::Session session = graph->Remote().session;
      session.Call("note", "There is one stream here, so assigning streams changes nothing.");
      StreamPassContext context(session, plain.GetPassName());
      return function(graph, context);
    });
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
    auto run = [function = data.function_, name = data.name_](tvm_ascend::Session session,
                                                              const tvm_ascend::Value& root) {
#if TVM_ASCEND_IS_CANN
      const tvm_ascend::InPass in_pass(session);
#endif
      if (!function) throw std::logic_error("REGISTER_CUSTOM_PASS was given no CustomPassFn");
      GraphPtr graph = std::make_shared<Graph>(session, root.number);
      CustomPassContext context(session, name);
      return function(graph, context);
    };
    tvm_ascend::Exports().push_back(
        {tvm_ascend::List("pass", data.name_, static_cast<uint32_t>(data.stage_),
                          tvm_ascend::kCann),
         run});
  }
};

}  // namespace ge

#define REGISTER_CUSTOM_PASS(name)                                                   \
  [[maybe_unused]] static const ::ge::PassReceiver TVM_ASCEND_UNIQUE(custom_pass_) = \
      ::ge::PassRegistrationData(name)
