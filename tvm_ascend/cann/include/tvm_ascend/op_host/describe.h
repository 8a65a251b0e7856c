// What a project has registered, as the values that records.py and templates.py read.
#pragma once

#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"
#include "tvm_ascend/op_host/templates.h"

namespace tvm_ascend::op_host {

template <class Items, class Convert>
Value Each(const Items& items, Convert convert) {
  Value list = List();
  for (const auto& item : items) list.items.emplace_back(convert(item));
  return list;
}

inline Value DescribePort(const ops::OpParamDef& port) {
  const auto numbers = [](const auto& items) { return Each(items, [](int n) { return n; }); };
  const bool has_formats = !port.formats_.empty() || !port.format_list_.empty();
  const auto initial = [](const ops::ScalarVar& each) {
    return List(static_cast<int>(each.type), each.number);
  };
  return List(port.name_, static_cast<int>(port.kind_), numbers(port.dtypes_),
              numbers(port.dtype_list_), numbers(has_formats ? port.formats_ : port.other_formats_),
              numbers(port.format_list_), port.dtype_of_, port.format_of_, port.shape_of_,
              static_cast<int>(port.value_depend_), port.shape_depends_on_compute_,
              Each(port.initial_, initial));
}

inline Value DescribeConfig(const std::pair<std::string, ops::OpAICoreConfig>& entry) {
  const auto& [soc, config] = entry;
  const auto pair = [](const auto& setting) { return List(setting.first, setting.second); };
  return List(soc, Each(config.inputs_, DescribePort), Each(config.outputs_, DescribePort),
              config.needs_check_, Each(config.settings_, pair));
}

inline Value DescribeClass(const optiling::TilingDef& data) {
  const auto field = [&](const optiling::TilingDef::Field& each) {
    const Value type = each.type.empty() ? DescribeClass(data.GetNested(each)) : Value(each.type);
    return List(each.name, type, each.count);
  };
  return List(data.GetTilingClassName(), Each(data.GetFieldInfo(), field));
}

inline Value DescribeOperator(const ops::OpDef& op) {
  const Functions& functions = FunctionsOf(op.type_);
  const auto attr = [](const ops::OpAttrDef& each) {
    return List(each.name_, each.type_, each.is_required_, each.default_);
  };
  const auto owned = [](const TilingClass& each) {
    return List(each.owner, DescribeClass(*each.example));
  };
  return List(op.type_, Each(op.inputs_, DescribePort), Each(op.outputs_, DescribePort),
              Each(op.attrs_, attr), Each(op.ai_core_.configs_, DescribeConfig),
              functions.value_inputs, functions.infer_shape != nullptr,
              functions.infer_dtype != nullptr, functions.tiling != nullptr, op.ai_core_.has_check_,
              op.ai_core_.selects_formats_, Each(TilingClasses(), owned));
}

// The one that made the tiling key, or else the one with the operator's name.
inline Value DescribeTemplate(const std::string& type) {
  const Template* chosen = Template::LastUsed();
  for (const Template* each : Template::All()) {
    if (chosen == nullptr && each->name == type) chosen = each;
  }
  if (chosen == nullptr) return {};
  const auto parameters = [](const std::vector<TemplateParameter>& list) {
    return Each(list, [](const TemplateParameter& each) {
      return List(each.name, each.kind, each.bits, each.values);
    });
  };
  return List(parameters(chosen->parameters), Each(chosen->selections, parameters));
}

}  // namespace tvm_ascend::op_host
