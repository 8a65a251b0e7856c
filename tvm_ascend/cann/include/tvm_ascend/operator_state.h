// What stands behind a ge::Operator. Only graph/operator.h includes it.
#pragma once

#include "graph/operator.h"

namespace ge {

struct Operator::State {
  struct Port {
    bool is_input;
    std::string name;
    bool is_dynamic;
    int32_t count;  // of a dynamic one; -1 until it is given
  };

  AscendString name, type;
  std::vector<std::pair<AscendString, tvm_ascend::Value>> attrs;
  std::map<AscendString, TensorDesc> attr_descs;  // as a Value has no formats
  std::vector<Port> ports;
  std::vector<Link> links;
  std::vector<Described> descriptions;
  std::vector<Described> first_outputs;  // of a call, until they are updated
  std::vector<Operator> control_inputs;
  std::vector<std::weak_ptr<Watcher>> watchers;
  tvm_ascend::Session session;  // of the inference function that it was given to
};

inline Operator::Operator(const AscendString& name, const AscendString& type)
    : state_(std::make_shared<State>()) {
  state_->name = name;
  state_->type = type;
}

inline Operator& Operator::operator=(const Operator& other) {
  if (this == &other) return *this;
  copies_share_ = other.copies_share_;
  state_ = copies_share_ ? other.state_ : std::make_shared<State>(*other.state_);
  return *this;
}

inline Operator Operator::Handle() const {
  Operator handle;
  handle.state_ = state_;
  handle.copies_share_ = true;
  return handle;
}

inline std::string Operator::GetName() const { return state_->name.GetString(); }
inline std::string Operator::GetOpType() const {
  const std::string type = state_->type.GetString(), mark = "custom.";
  return type.rfind(mark, 0) == 0 ? type.substr(mark.size()) : type;
}

inline const std::vector<Operator::Link>& Operator::Links() const { return state_->links; }
inline const std::vector<Operator::Described>& Operator::Descriptions() const {
  return state_->descriptions;
}
inline const std::vector<Operator>& Operator::ControlInputs() const {
  return state_->control_inputs;
}

inline void Operator::Watch(std::weak_ptr<Watcher> watcher) const {
  state_->watchers.push_back(std::move(watcher));
}

template <class Event, class... Arguments>
void Operator::Tell(Event event, const Arguments&... arguments) const {
  for (const std::weak_ptr<Watcher>& each : state_->watchers) {
    if (const auto watcher = each.lock()) std::invoke(event, *watcher, *this, arguments...);
  }
}

inline void Operator::KeepAttrDesc(const AscendString& name, const TensorDesc& desc) {
  state_->attr_descs[name] = desc;
}

inline const TensorDesc* Operator::AttrDesc(const AscendString& name) const {
  const auto found = state_->attr_descs.find(name);
  return found == state_->attr_descs.end() ? nullptr : &found->second;
}

inline tvm_ascend::Value* Operator::FindAttr(const AscendString& name) const {
  for (auto& attr : state_->attrs) {
    if (attr.first == name) return &attr.second;
  }
  return nullptr;
}

inline Operator& Operator::Put(const AscendString& name, tvm_ascend::Value value) {
  // What an inference function sets is for the kernel to read.
  if (state_->session.host != nullptr) state_->session.Call("set_attr", name, value);
  Tell(&Watcher::AttrSet, name, value);
  tvm_ascend::Value* found = FindAttr(name);
  (found ? *found : state_->attrs.emplace_back(name, tvm_ascend::Value()).second) =
      std::move(value);
  return *this;
}

inline bool Operator::DeclarePort(bool is_input, const char* port, bool is_dynamic) {
  state_->ports.push_back({is_input, port, is_dynamic, -1});
  return true;
}

inline void Operator::SetCount(bool is_input, const char* name, uint32_t count) {
  for (State::Port& port : state_->ports) {
    if (port.is_input == is_input && port.name == name) port.count = static_cast<int32_t>(count);
  }
  Tell(&Watcher::Counted, name);
}

inline std::vector<Operator::Slot> Operator::Slots(bool is_input) const {
  std::vector<Slot> slots;
  for (const State::Port& port : state_->ports) {
    if (port.is_input != is_input) continue;
    if (!port.is_dynamic) slots.emplace_back(port.name, -1);
    for (int32_t index = 0; index < port.count; ++index) slots.emplace_back(port.name, index);
  }
  return slots;
}

inline Operator::Slot Operator::At(bool is_input, uint32_t index) const {
  const std::vector<Slot> slots = Slots(is_input);
  return index < slots.size() ? slots[index] : Member("", index);
}

// The members of a dynamic port x are also called x0, x1 and so on.
inline Operator::Slot Operator::Named(bool is_input, const AscendString& name) const {
  for (const Slot& slot : Slots(is_input)) {
    if (name == slot.first + (slot.second < 0 ? "" : std::to_string(slot.second))) return slot;
  }
  return {name.GetString(), -1};
}

inline int32_t Operator::Count(bool is_input, const AscendString& port) const {
  int32_t count = 0;
  for (const Slot& slot : Slots(is_input)) count += slot.second >= 0 && port == slot.first;
  return count;
}

// A recipe takes any port, and its graph checks it. A call has only its own.
inline bool Operator::Admits(bool is_input, const Slot& slot) const {
  if (state_->session.host == nullptr) return true;
  for (const Slot& own : Slots(is_input)) {
    if (own == slot) return true;
  }
  state_->session.Call("no_port", is_input, slot.first, slot.second);
  return false;
}

inline Operator::Described* Operator::FindDesc(bool is_input, const Slot& slot) const {
  for (Described& each : state_->descriptions) {
    if (each.is_input == is_input && Slot(each.port, each.dynamic_index) == slot) return &each;
  }
  return nullptr;
}

inline TensorDesc Operator::Desc(bool is_input, const Slot& slot) const {
  if (!Admits(is_input, slot)) return TensorDesc(Shape(), FORMAT_RESERVED, DT_UNDEFINED);
  const Described* found = FindDesc(is_input, slot);
  if (found != nullptr) return found->desc;
  for (const Described& each : state_->first_outputs) {
    if (!is_input && Slot(each.port, each.dynamic_index) == slot) return each.desc;
  }
  return TensorDesc();
}

inline graphStatus Operator::Describe(bool is_input, const Slot& slot, const TensorDesc& desc) {
  if (!Admits(is_input, slot)) return GRAPH_FAILED;
  if (Described* found = FindDesc(is_input, slot)) {
    found->desc = desc;
  } else {
    state_->descriptions.push_back({is_input, slot.first, slot.second, desc});
  }
  Tell(&Watcher::PortDescribed, *FindDesc(is_input, slot));
  return GRAPH_SUCCESS;
}

inline graphStatus Operator::TryGetInputDesc(const AscendString& port, TensorDesc& desc) const {
  const Described* found = FindDesc(true, Named(true, port));
  if (found == nullptr || found->desc.GetDataType() == DT_UNDEFINED) return GRAPH_FAILED;
  desc = found->desc;
  return GRAPH_SUCCESS;
}

inline Operator& Operator::Connect(const Slot& slot, const Operator& source,
                                   const AscendString& output, uint32_t output_index) {
  const Link link{slot.first, slot.second, source.Handle(), output.GetString(), output_index};
  Tell(&Watcher::Linked, link);
  for (Link& earlier : state_->links) {
    if (Slot(earlier.port, earlier.dynamic_index) == slot) return earlier = link, *this;
  }
  state_->links.push_back(link);
  return *this;
}

inline Operator& Operator::AddControlInput(const Operator& source) {
  state_->control_inputs.push_back(source.Handle());
  Tell(&Watcher::Ordered, source);
  return *this;
}

inline graphStatus Operator::GetInputConstData(const AscendString& port, Tensor& data) const {
  const Slot slot = Named(true, port);
  for (const Link& link : state_->links) {
    const std::string type = link.source.GetOpType();
    if (Slot(link.port, link.dynamic_index) == slot && (type == "Const" || type == "Constant")) {
      return link.source.GetAttr("value", data);
    }
  }
  if (!Admits(true, slot)) return GRAPH_FAILED;
  const tvm_ascend::Reply reply = state_->session.Call("input_value", slot.first, slot.second);
  return reply.ok && reply.value.To(data) ? GRAPH_SUCCESS : GRAPH_FAILED;
}

inline tvm_ascend::Value Operator::ToValue() const {
  using tvm_ascend::List;
  tvm_ascend::Value attrs = List(), counts = List(), outputs = List();
  for (const auto& attr : state_->attrs) attrs.items.push_back(List(attr.first, attr.second));
  for (const State::Port& port : state_->ports) {
    if (port.count >= 0) counts.items.push_back(List(port.name, port.count));
    if (!port.is_input) outputs.items.push_back(List(port.name, port.is_dynamic));
  }
  return List(state_->type, state_->name, attrs, counts, outputs);
}

// `call` has the type, the attributes, and for each port: whether it is an input, its name, its
// count or -1, and a description of each of its tensors that has one.
inline void Operator::Bind(tvm_ascend::Session session, const tvm_ascend::Value& call) {
  *this = Operator(call[0].text, call[0].text).Handle();
  for (const tvm_ascend::Value& attr : call[1].items) Put(attr[0].text, attr[1]);
  for (const tvm_ascend::Value& port : call[2].items) {
    const bool is_input = port[0].As<bool>();
    const int32_t count = port[2].As<int32_t>();
    state_->ports.push_back({is_input, port[1].text, count >= 0, count});
    int32_t index = count >= 0 ? 0 : -1;
    for (const tvm_ascend::Value& given : port[3].items) {
      TensorDesc desc = given.As<TensorDesc>();
      if (desc.GetDataType() == DT_UNDEFINED) desc.SetFormat(FORMAT_RESERVED);
      (is_input ? state_->descriptions : state_->first_outputs)
          .push_back({is_input, port[1].text, index++, desc});
    }
  }
  state_->session = session;
}

}  // namespace ge
