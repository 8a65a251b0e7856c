// The recipe for a node, which a Graph carries out, and a call as its inference function sees it.
#pragma once

#include "graph/tensor.h"

namespace ge {

// In code written for CANN a copy is a second handle of one operator. Elsewhere it is independent.
class Operator {
 public:
  struct Link;
  struct Described;
  struct Watcher;

  // The types of attributes, by their names in REG_OP.
  using OpInt = int64_t;
  using OpFloat = float;
  using OpBool = bool;
  using OpString = std::string;
  using OpAscendString = AscendString;
  using OpType = DataType;
  using OpTensor = Tensor;
  using OpListInt = std::vector<OpInt>;
  using OpListFloat = std::vector<OpFloat>;
  using OpListBool = std::vector<OpBool>;
  using OpListString = std::vector<std::string>;
  using OpListAscendString = std::vector<AscendString>;
  using OpListType = std::vector<OpType>;
  using OpListTensor = std::vector<OpTensor>;
  using OpListListInt = std::vector<OpListInt>;
  using OpListListFloat = std::vector<OpListFloat>;

  // `type` is that of any prototype or ONNX operator. An empty name is chosen by the graph.
  Operator(const AscendString& name, const AscendString& type);
  explicit Operator(const AscendString& type) : Operator(AscendString(), type) {}
  Operator() : Operator(AscendString()) {}
  Operator(const Operator& other) { *this = other; }
  Operator& operator=(const Operator& other);

  bool IsEmpty() const { return GetOpType().empty(); }
  std::string GetName() const;
  std::string GetOpType() const;
  graphStatus GetName(AscendString& name) const { return name = GetName(), GRAPH_SUCCESS; }
  graphStatus GetOpType(AscendString& type) const { return type = GetOpType(), GRAPH_SUCCESS; }

  // T is a number, a string, DataType, Tensor, or a vector of such.
  template <class T>
  Operator& SetAttr(const AscendString& name, const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) KeepAttrDesc(name, value.GetTensorDesc());
    return Put(name, tvm_ascend::Value(value));
  }
  Operator& SetAttr(const AscendString& name, std::initializer_list<int64_t> values) {
    return SetAttr(name, OpListInt(values));
  }
  template <class T>
  graphStatus GetAttr(const AscendString& name, T& value) const {
    const tvm_ascend::Value* found = FindAttr(name);
    if (found == nullptr || !found->To(value)) return GRAPH_FAILED;
    if constexpr (std::is_same_v<T, Tensor>) {
      if (const TensorDesc* desc = AttrDesc(name)) value.SetTensorDesc(*desc);
    }
    return GRAPH_SUCCESS;
  }

  Operator& SetInput(const AscendString& port, const Operator& source, uint32_t output = 0) {
    return Connect(Named(true, port), source, {}, output);
  }
  Operator& SetInput(const AscendString& port, const Operator& source, const AscendString& output) {
    return Connect(Named(true, port), source, output, 0);
  }
  Operator& SetInput(uint32_t input, const Operator& source, uint32_t output) {
    return Connect({"", static_cast<int32_t>(input)}, source, {}, output);
  }
  Operator& SetInput(const AscendString& port, uint32_t index, const Operator& source,
                     const AscendString& output = {}) {
    return Connect(Member(port, index), source, output, 0);
  }
  Operator& AddControlInput(const Operator& source);

  size_t GetInputsSize() const { return Slots(true).size(); }
  size_t GetOutputsSize() const { return Slots(false).size(); }
  int32_t GetDynamicInputNum(const AscendString& port) const { return Count(true, port); }
  int32_t GetDynamicOutputNum(const AscendString& port) const { return Count(false, port); }

  // An input that the call lacks has DT_UNDEFINED and FORMAT_RESERVED.
  TensorDesc GetInputDesc(uint32_t index) const { return Desc(true, At(true, index)); }
  TensorDesc GetInputDesc(const AscendString& port) const { return Desc(true, Named(true, port)); }
  TensorDesc GetInputDescByName(const AscendString& port) const { return GetInputDesc(port); }
  TensorDesc GetDynamicInputDesc(const AscendString& port, uint32_t index) const {
    return Desc(true, Member(port, index));
  }
  graphStatus TryGetInputDesc(const AscendString& port, TensorDesc& desc) const;

  TensorDesc GetOutputDesc(uint32_t index) const { return Desc(false, At(false, index)); }
  TensorDesc GetOutputDesc(const AscendString& port) const {
    return Desc(false, Named(false, port));
  }
  TensorDesc GetOutputDescByName(const AscendString& port) const { return GetOutputDesc(port); }
  TensorDesc GetDynamicOutputDesc(const AscendString& port, uint32_t index) const {
    return Desc(false, Member(port, index));
  }

  graphStatus UpdateInputDesc(uint32_t index, const TensorDesc& desc) {
    return Describe(true, At(true, index), desc);
  }
  graphStatus UpdateInputDesc(const AscendString& port, const TensorDesc& desc) {
    return Describe(true, Named(true, port), desc);
  }
  graphStatus UpdateDynamicInputDesc(const AscendString& port, uint32_t index,
                                     const TensorDesc& desc) {
    return Describe(true, Member(port, index), desc);
  }
  graphStatus UpdateOutputDesc(uint32_t index, const TensorDesc& desc) {
    return Describe(false, At(false, index), desc);
  }
  graphStatus UpdateOutputDesc(const AscendString& port, const TensorDesc& desc) {
    return Describe(false, Named(false, port), desc);
  }
  graphStatus UpdateDynamicOutputDesc(const AscendString& port, uint32_t index,
                                      const TensorDesc& desc) {
    return Describe(false, Member(port, index), desc);
  }

  // The value of an input in an inference function, or that of a linked Const.
  graphStatus GetInputConstData(const AscendString& port, Tensor& data) const;

  // The rest is for tvm-ascend's own headers.
  const std::vector<Link>& Links() const;              // the latest for each input
  const std::vector<Described>& Descriptions() const;  // the latest for each port
  const std::vector<Operator>& ControlInputs() const;
  const TensorDesc* AttrDesc(const AscendString& name) const;  // null unless it was given a Tensor
  std::shared_ptr<const void> Identity() const { return state_; }
  void Watch(std::weak_ptr<Watcher> watcher) const;

  // The type, the name, the attributes, the counts of dynamic ports, and the outputs.
  tvm_ascend::Value ToValue() const;

  // Makes it stand for a call: its ports, their descriptions, and its attributes.
  void Bind(tvm_ascend::Session session, const tvm_ascend::Value& call);

 protected:
  // REG_OP's clauses are joined by dots: each ends a function that the one before it began.
  struct Clause {
    void End() {}
  };

  template <class T>
  using Given = std::conditional_t<std::is_same_v<T, OpString>, AscendString, T>;

  bool DeclarePort(bool is_input, const char* port, bool is_dynamic);
  void SetCount(bool is_input, const char* port, uint32_t count);

  template <class T>
  T AttrOr(const char* name, T value, bool has_default) const {
    if (GetAttr(name, value) == GRAPH_SUCCESS || has_default) return value;
    throw std::logic_error(std::string("the attribute '") + name + "' was read and is not set");
  }

 private:
  struct State;
  using Slot = std::pair<std::string, int32_t>;  // a port, and an index if it is dynamic

  static Slot Member(const AscendString& port, uint32_t index) {
    return {port.GetString(), static_cast<int32_t>(index)};
  }
  std::vector<Slot> Slots(bool is_input) const;
  Slot At(bool is_input, uint32_t index) const;
  Slot Named(bool is_input, const AscendString& name) const;
  int32_t Count(bool is_input, const AscendString& port) const;
  bool Admits(bool is_input, const Slot& slot) const;
  Described* FindDesc(bool is_input, const Slot& slot) const;
  TensorDesc Desc(bool is_input, const Slot& slot) const;
  graphStatus Describe(bool is_input, const Slot& slot, const TensorDesc& desc);
  Operator& Connect(const Slot& slot, const Operator& source, const AscendString& output,
                    uint32_t output_index);
  Operator Handle() const;
  tvm_ascend::Value* FindAttr(const AscendString& name) const;
  Operator& Put(const AscendString& name, tvm_ascend::Value value);
  void KeepAttrDesc(const AscendString& name, const TensorDesc& desc);
  template <class Event, class... Arguments>
  void Tell(Event event, const Arguments&... arguments) const;

  std::shared_ptr<State> state_;
  bool copies_share_ = tvm_ascend::kWrittenForCann;
};

// In both, a port that was given by its position is empty, and `dynamic_index` is that position.
struct Operator::Link {
  std::string port;
  int32_t dynamic_index;  // -1 if there is none
  Operator source;        // it has the Identity of the operator that was given
  std::string output;     // empty if it goes by `output_index`
  uint32_t output_index;
};

struct Operator::Described {
  bool is_input;
  std::string port;
  int32_t dynamic_index;
  TensorDesc desc;
};

// Is told of each change to an operator that has already become a node.
struct Operator::Watcher {
  virtual ~Watcher() = default;
  virtual void AttrSet(const Operator&, const AscendString& name, const tvm_ascend::Value&) = 0;
  virtual void Linked(const Operator&, const Link&) = 0;
  virtual void Ordered(const Operator&, const Operator& earlier) = 0;
  virtual void PortDescribed(const Operator&, const Described&) = 0;
  virtual void Counted(const Operator&, const std::string& port) = 0;
};

}  // namespace ge

#include "tvm_ascend/operator_state.h"
