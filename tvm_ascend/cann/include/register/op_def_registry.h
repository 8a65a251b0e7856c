// The prototype of an Ascend C operator. Members whose names end in _ are not for users' code.
#pragma once

// Code written for CANN counts on these.
#include <cmath>
#include <iostream>
#include <set>

#include "tvm_ascend/op_host/fields.h"
#include "tvm_ascend/op_host/functions.h"

namespace ge {
class Operator;
}

namespace ops {

enum class FormatCheckOption : uint32_t { DEFAULT, STRICT };

class OpAICoreConfig : public tvm_ascend::op_host::Ports {
 public:
  OpAICoreConfig() = default;
  explicit OpAICoreConfig(const char* /*soc*/) {}

  OpAICoreConfig& NeedCheckSupportFlag(bool needed) {
    needs_check_ = needed;
    return *this;
  }
  // "opFile.value" and "opInterface.value" name the kernel's file and function.
  OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value) {
    settings_[key] = value;
    return *this;
  }

  // Each kernel is built for known shapes, in the prototype's own dtypes and formats.
  OpAICoreConfig& DynamicCompileStaticFlag(bool) { return *this; }
  OpAICoreConfig& DynamicFormatFlag(bool) { return *this; }
  OpAICoreConfig& DynamicRankSupportFlag(bool) { return *this; }
  OpAICoreConfig& DynamicShapeSupportFlag(bool) { return *this; }
  OpAICoreConfig& PrecisionReduceFlag(bool) { return *this; }
  OpAICoreConfig& AsyncFlag(bool) { return *this; }
  OpAICoreConfig& RangeLimitValue(const char*) { return *this; }

  bool needs_check_ = false;
  std::map<std::string, std::string> settings_;
};

class OpAICoreDef {
 public:
  OpAICoreDef& SetTiling(tvm_ascend::op_host::Function<gert::TilingContext> function) {
    tiling_ = function;
    return *this;
  }
  OpAICoreDef& AddConfig(const char* soc, const OpAICoreConfig& config = {}) {
    configs_.emplace_back(soc, config);
    return *this;
  }

  // These functions take a ge::Operator, and are never called. The loader says so.
  template <class Function>
  OpAICoreDef& SetCheckSupport(Function) {
    has_check_ = true;
    return *this;
  }
  template <class Function>
  OpAICoreDef& SetOpSelectFormat(Function) {
    selects_formats_ = true;
    return *this;
  }

  // These only guide the vendor's graph compiler. The last has no type to fill a compile info of.
  template <class Function>
  OpAICoreDef& SetOpSupportInfo(Function) {
    return *this;
  }
  template <class Function>
  OpAICoreDef& SetOpSpecInfo(Function) {
    return *this;
  }
  template <class Function>
  OpAICoreDef& SetParamGeneralize(Function) {
    return *this;
  }
  OpAICoreDef& LaunchWithZeroEleOutputTensors(bool) { return *this; }
  OpAICoreDef& SetTilingParse(tvm_ascend::op_host::Function<gert::TilingParseContext>) {
    return *this;
  }

  tvm_ascend::op_host::Function<gert::TilingContext> tiling_ = nullptr;
  std::vector<std::pair<std::string, OpAICoreConfig>> configs_;
  bool has_check_ = false, selects_formats_ = false;
};

class OpDef : public tvm_ascend::op_host::Ports {
 public:
  explicit OpDef(const char* type) : type_(type) {}

  OpAttrDef& Attr(const char* name) { return tvm_ascend::op_host::Named(attrs_, name); }
  OpAICoreDef& AICore() { return ai_core_; }

  OpDef& SetInferShape(tvm_ascend::op_host::Function<gert::InferShapeContext> function) {
    tvm_ascend::op_host::FunctionsOf(type_).infer_shape = function;
    return *this;
  }
  OpDef& SetInferDataType(tvm_ascend::op_host::Function<gert::InferDataTypeContext> function) {
    tvm_ascend::op_host::FunctionsOf(type_).infer_dtype = function;
    return *this;
  }

  OpDef& SetInferShapeRange(tvm_ascend::op_host::Function<gert::InferShapeRangeContext>) {
    return *this;
  }
  OpDef& FormatMatchMode(FormatCheckOption) { return *this; }
  OpDef& EnableFallBack() { return *this; }
  template <class... Words>
  OpDef& Comment(Words...) {
    return *this;
  }

  std::string type_;
  std::list<OpAttrDef> attrs_;
  OpAICoreDef ai_core_;
};

enum class CommentSection : uint32_t {
  CATEGORY,
  BRIEF,
  CONSTRAINTS,
  RESTRICTIONS,
  SEE,
  THIRDPARTYFWKCOMPAT
};

}  // namespace ops

namespace tvm_ascend::op_host {

// The constructors run from main, when all the statics that they may use exist.
inline std::vector<ops::OpDef (*)()>& Operators() {
  static std::vector<ops::OpDef (*)()> all;
  return all;
}

struct LaterConfig {
  const char *type, *soc;
  ops::OpAICoreConfig (*make)();
};

inline std::vector<LaterConfig>& LaterConfigs() {
  static std::vector<LaterConfig> all;
  return all;
}

}  // namespace tvm_ascend::op_host

#define OP_ADD(type, ...)                                                \
  TVM_ASCEND_AT_START = ::tvm_ascend::op_host::Operators().emplace_back( \
      []() -> ::ops::OpDef { return type(#type); })

#define REGISTER_OP_AICORE_CONFIG(type, soc, function)                      \
  TVM_ASCEND_AT_START = ::tvm_ascend::op_host::LaterConfigs().emplace_back( \
      ::tvm_ascend::op_host::LaterConfig{#type, #soc, function})
