// Eager Style in the vendor's dialect: tensors, and what generated functions are made of.
#pragma once

#include <deque>
#include <optional>

#include "graph/graph.h"

struct EsCGraphBuilder;

struct EsCTensorHolder {
  EsCGraphBuilder* owner = nullptr;
  int64_t handle = 0;  // 0 after a failure
  ge::GNode producer;
  int32_t index = 0;
};

struct EsCGraphBuilder : tvm_ascend::Remote {
  explicit EsCGraphBuilder(const char* name)
      : Remote(tvm_ascend::Host(), tvm_ascend::Host().Call("new_builder", name).value.number) {}

  EsCTensorHolder* Reserve() { return &tensors.emplace_back(EsCTensorHolder{this, 0, {}, 0}); }

  void Fill(EsCTensorHolder* tensor, const tvm_ascend::Value& held) const {
    tensor->handle = held[0].number;
    tensor->producer = ge::GNode({session, held[1].number});
    tensor->index = held[2].As<int32_t>();
  }

  template <class... Arguments>
  EsCTensorHolder* Make(const char* method, const Arguments&... arguments) {
    EsCTensorHolder* tensor = Reserve();
    if (const auto reply = Call(method, arguments...); reply.ok) Fill(tensor, reply.value);
    return tensor;
  }

  std::deque<EsCTensorHolder> tensors;
};

namespace tvm_ascend {

template <class T>
types::DataType TypeOf() {
  static_assert(std::is_arithmetic_v<T>, "Give the DataType of this constant.");
  const char* kind = std::is_floating_point_v<T> ? "float" : std::is_signed_v<T> ? "int" : "uint";
  return types::DataTypeNamed(kind + std::to_string(8 * sizeof(T)));
}

template <class T>
ge::Tensor TensorOf(const std::vector<T>& values, const std::vector<int64_t>& dims,
                    types::DataType type = TypeOf<T>(), types::Format format = types::FORMAT_ND) {
  return ge::Tensor(ge::TensorDesc(ge::Shape(dims), format, type),
                    reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(T));
}

}  // namespace tvm_ascend

namespace ge::es {

inline bool EsSameText(const char* first, const char* second) {
  return first != nullptr && std::strcmp(first, second) == 0;
}

// A tensor of a graph that is being built. Its builder owns it.
class EsTensorHolder {
 public:
  EsTensorHolder(EsCTensorHolder* tensor = nullptr) : tensor_(tensor) {}

  EsCTensorHolder* GetCTensorHolder() const { return tensor_; }
  GNode* GetProducer() const { return &Held().producer; }
  int32_t GetProducerOutIndex() const { return Held().index; }

  EsTensorHolder& SetDataType(DataType type) { return Describe("dtype", type); }
  EsTensorHolder& SetShape(const std::vector<int64_t>& dims) { return Describe("shape", dims); }
  EsTensorHolder& SetFormat(Format format) {
    return Describe("format", tvm_ascend::FormatName(format));
  }

  template <class T>
  Status SetAttrForNode(const char* name, const T& value) {
    return GetProducer()->SetAttr(name, value);
  }

  // A tensor's attributes change nothing here.
  template <class T>
  Status SetAttr(const char*, const T&) {
    return SUCCESS;
  }

  // Its producer then comes after theirs.
  Status AddControlEdge(const std::vector<EsTensorHolder>& earlier) const {
    Status status = Held().owner == nullptr ? FAILED : SUCCESS;
    for (auto each = earlier.begin(); each != earlier.end() && status == SUCCESS; ++each) {
      status = tensor_->owner->Edit("add_control_edge", *each->GetProducer(), *GetProducer());
    }
    return status;
  }

  tvm_ascend::Value ToValue() const { return Held().handle; }

 private:
  EsCTensorHolder& Held() const {
    static EsCTensorHolder empty;
    return tensor_ != nullptr ? *tensor_ : empty;
  }

  EsTensorHolder& Describe(const char* field, const tvm_ascend::Value& value) {
    if (tensor_ != nullptr) tensor_->owner->Edit("redescribe", *this, field, value);
    return *this;
  }

  EsCTensorHolder* tensor_;
};

// A tensor, nullptr for an absent input, or the value of a constant.
class EsTensorLike {
 public:
  EsTensorLike(std::nullptr_t) {}
  EsTensorLike(const EsTensorHolder& tensor) : holder_(tensor) {
    if (tensor.GetCTensorHolder() != nullptr) value_ = tensor;
  }
  EsTensorLike(const std::vector<float>& values) : value_(Vector(values)) {}
  EsTensorLike(const std::vector<int64_t>& values) : value_(Vector(values)) {}

  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  EsTensorLike(Number number) {
    using Held = std::conditional_t<std::is_integral_v<Number>, int64_t, float>;
    value_ = tvm_ascend::TensorOf(std::vector<Held>{static_cast<Held>(number)}, {});
  }

 private:
  friend class EsCall;

  template <class T>
  static Tensor Vector(const std::vector<T>& values) {
    return tvm_ascend::TensorOf(values, {static_cast<int64_t>(values.size())});
  }

  EsTensorHolder holder_;
  tvm_ascend::Value value_;
};

// The call is made when it ends, as only then is the number of its outputs known.
class EsCall {
 public:
  explicit EsCall(const char* op_type, EsCGraphBuilder* builder = nullptr)
      : op_type_(op_type), builder_(builder) {}
  EsCall(const EsCall&) = delete;
  EsCall& operator=(const EsCall&) = delete;

  ~EsCall() noexcept(false) {
    if (builder_ == nullptr) return;
    const auto reply = builder_->Call("call", op_type_, inputs_, attrs_, bodies_, count_);
    for (size_t n = 0; reply.ok && n < outputs_.size(); ++n) {
      builder_->Fill(outputs_[n], reply.value[n]);
    }
  }

  EsCall& Input(const char* name, const EsTensorLike& input, bool /* is_optional */ = false) {
    Join(input.holder_);
    inputs_.push_back(tvm_ascend::List(name, input.value_));
    return *this;
  }

  EsCall& Input(const char* name, const std::vector<EsTensorHolder>& inputs, bool = false) {
    for (const EsTensorHolder& input : inputs) Join(input);
    inputs_.push_back(tvm_ascend::List(name, inputs));
    return *this;
  }

  template <class T>
  void Attr(const char* name, const T& value, bool is_default) {
    if (!is_default) attrs_.push_back(tvm_ascend::List(name, value));
  }
  template <class T>
  void Attr(const char* name, const std::optional<T>& value, bool is_default) {
    if (value) Attr(name, *value, is_default);
  }
  void Attr(const char* name, const char* value, bool is_default) {
    if (value != nullptr) Attr(name, std::string(value), is_default);
  }

  EsCall& Body(const char* role, const std::unique_ptr<Graph>& graph) {
    if (graph != nullptr) bodies_.push_back(tvm_ascend::List(role, *graph));
    return *this;
  }

  EsTensorHolder Output() { return Outputs(1)[0]; }

  // After a failure there are as many, so that indexing is safe.
  std::vector<EsTensorHolder> Outputs(int64_t count) {
    count_ += count;
    std::vector<EsTensorHolder> tensors(count > 0 && count <= 65536 ? count : 0);
    for (EsTensorHolder& tensor : tensors) {
      if (builder_ != nullptr) tensor = outputs_.emplace_back(builder_->Reserve());
    }
    return tensors;
  }

 private:
  void Join(const EsTensorHolder& tensor) {
    if (builder_ == nullptr && tensor.GetCTensorHolder() != nullptr) {
      builder_ = tensor.GetCTensorHolder()->owner;
    }
  }

  const char* op_type_;
  EsCGraphBuilder* builder_;
  std::vector<tvm_ascend::Value> inputs_, attrs_, bodies_;
  std::vector<EsCTensorHolder*> outputs_;
  int64_t count_ = 0;
};

#define TVM_ASCEND_ARITHMETIC(symbol, op_type)                                          \
  inline EsTensorHolder operator symbol(const EsTensorLike& a, const EsTensorLike& b) { \
    return EsCall(op_type).Input("x1", a).Input("x2", b).Output();                      \
  }
TVM_ASCEND_ARITHMETIC(+, "Add")
TVM_ASCEND_ARITHMETIC(-, "Sub")
TVM_ASCEND_ARITHMETIC(*, "Mul")
TVM_ASCEND_ARITHMETIC(/, "Div")
#undef TVM_ASCEND_ARITHMETIC

}  // namespace ge::es
