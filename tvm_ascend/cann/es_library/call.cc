// Records one call of an operator.
#include <cstring>
#include <utility>

#include "builder.h"

using namespace eager;

struct EsCCall {
  struct Field {
    enum Group { kInputs, kAttrs, kDefaults } group;
    std::string name;
    bool is_optional;
    Text value = {};
  };

  std::string op_type;
  std::vector<EsCGraphBuilder*> builders = {};  // the first is the owner
  std::vector<Field> fields = {};
  std::string failure = {};
  bool needs_comma = false;
  int64_t step = -1;  // once it is recorded
  int64_t outputs = 0;

  void join(EsCGraphBuilder* builder) {
    if (builder && std::ranges::count(builders, builder) == 0) builders.push_back(builder);
  }

  void refuse(const std::string& cause) {
    if (!failure.empty()) return;
    const bool is_custom = op_type.starts_with("custom.");
    failure = op_type.substr(is_custom ? std::strlen("custom.") : 0) + ": " + cause;
  }

  void start(Field field) {
    fields.push_back(std::move(field));
    needs_comma = false;
  }

  void put(Text::value_type piece) {
    if (std::exchange(needs_comma, true)) fields.back().value.emplace_back(", ");
    fields.back().value.push_back(std::move(piece));
  }

  template <class Spell>
  void put_checked(Spell spell) {
    try {
      put(spell());
    } catch (const std::exception& error) {
      refuse("In '" + fields.back().name + "': " + error.what());
    }
  }

  // Returns whether the call is a step of its builder.
  bool record() {
    if (builders.size() > 1) refuse("Tensors of two graph builders cannot be mixed.");
    if (builders.empty()) refuse("None of its inputs belongs to a graph.");
    if (!failure.empty()) {
      if (builders.empty() && !*EsGetLastError()) fail(nullptr, failure);
      for (EsCGraphBuilder* builder : builders) fail(builder, failure);
      return false;
    }
    if (step < 0) {
      step = std::ssize(builders[0]->steps);
      builders[0]->steps.push_back(text());
    }
    return true;
  }

  Text text() const {
    constexpr const char* kGroups[] = {"inputs", "attrs", "defaults"};
    Text out = {"{\"op\": " + literal(op_type) + R"(, "name": "")"};
    for (const auto group : {Field::kInputs, Field::kAttrs, Field::kDefaults}) {
      out.emplace_back(", " + literal(kGroups[group]) + ": {");
      const char* separator = "";
      for (const Field& field : fields) {
        if (field.group != group) continue;
        out.emplace_back(std::exchange(separator, ", ") + literal(field.name) + ": ");
        out.insert(out.end(), field.value.begin(), field.value.end());
      }
      out.emplace_back("}");
    }
    out.emplace_back("}");
    return out;
  }
};

EsCCall* EsCallBegin(const char* op_type, EsCGraphBuilder* builder) {
  auto* call = new EsCCall{op_type};
  call->join(builder);
  return call;
}

void EsCallInput(EsCCall* call, const char* name, bool is_optional) {
  call->start({EsCCall::Field::kInputs, name, is_optional});
}

void EsCallAttr(EsCCall* call, const char* name, bool is_default) {
  call->start({is_default ? EsCCall::Field::kDefaults : EsCCall::Field::kAttrs, name, true});
}

void EsCallHolder(EsCCall* call, EsCTensorHolder* value) {
  if (!value) return EsCallNull(call);
  call->join(value->builder);
  call->put(value);
}

void EsCallNull(EsCCall* call) {
  EsCCall::Field& field = call->fields.back();
  if (!field.is_optional || !field.value.empty())
    call->refuse("It lacks a value for '" + field.name + "'.");
  if (field.group == EsCCall::Field::kAttrs) field.group = EsCCall::Field::kDefaults;
  call->put("null");
}

void EsCallInt(EsCCall* call, int64_t value) { call->put(std::to_string(value)); }

void EsCallFloat(EsCCall* call, float value) { call->put(real(value)); }

void EsCallDouble(EsCCall* call, double value) { call->put(real(value)); }

void EsCallBool(EsCCall* call, bool value) { call->put(value ? "true" : "false"); }

void EsCallString(EsCCall* call, const char* value) {
  value ? call->put(literal(value)) : EsCallNull(call);
}

void EsCallType(EsCCall* call, C_DataType value) {
  if (value == C_DT_UNDEFINED) return EsCallNull(call);
  call->put_checked([&] { return literal(row_of(value).name); });
}

void EsCallTensor(EsCCall* call, const EsCTensor* value) {
  if (!value) return EsCallNull(call);
  call->put_checked([&] { return array(*value); });
}

int64_t EsCallOpenList(EsCCall* call, const void* items, int64_t size) {
  call->put("[");
  call->needs_comma = false;
  if (size == 0 || (size > 0 && items)) return size;
  call->refuse("'" + call->fields.back().name + "' is not a list of " + std::to_string(size) + ".");
  return 0;
}

void EsCallCloseList(EsCCall* call) {
  call->needs_comma = false;
  call->put("]");
}

EsCTensorHolder** EsCallOutputs(EsCCall* call, int64_t count) {
  if (count < 0 || count > ES_MOST_OUTPUTS)
    call->refuse("It cannot have " + std::to_string(count) + " outputs.");
  if (!call->record()) return nullptr;
  EsCGraphBuilder* builder = call->builders[0];
  auto& list = builder->lists.emplace_back(count + 1);  // so that an empty one is not NULL
  for (int64_t n = 0; n < count; ++n) {
    list[n] = &builder->tensors.emplace_back(
        EsCTensorHolder{builder, false, call->step, call->outputs++});
  }
  return list.data();
}

EsCTensorHolder* EsCallOutput(EsCCall* call) {
  EsCTensorHolder** list = EsCallOutputs(call, 1);
  return list ? list[0] : nullptr;
}

void EsCallEnd(EsCCall* call) {
  call->record();
  delete call;
}

bool EsSameText(const char* first, const char* second) {
  return first && second && std::strcmp(first, second) == 0;
}
