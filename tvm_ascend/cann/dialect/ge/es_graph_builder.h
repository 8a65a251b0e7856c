// Eager Style: the builder. After a failed call it builds a graph that is not valid, and whatever
// is given that graph fails with the first cause.
#pragma once

#include <fstream>
#include <iterator>

#include "tvm_ascend/es_call.h"

namespace ge::es {

// The bytes of `values` are those of the tensor, so uint16_t can hold DT_FLOAT16.
template <class T>
std::unique_ptr<Tensor> CreateTensor(const T* values, const int64_t* dims, int64_t dim_num,
                                     DataType type, Format format = FORMAT_ND) {
  const std::vector<int64_t> sizes(dims, dims + (dims != nullptr && dim_num > 0 ? dim_num : 0));
  size_t bytes = sizeof(T);
  for (int64_t size : sizes) bytes *= static_cast<size_t>(std::max<int64_t>(size, 0));
  return std::make_unique<Tensor>(TensorDesc(ge::Shape(sizes), format, type),
                                  reinterpret_cast<const uint8_t*>(values), bytes);
}

// Null unless the file has just the bytes of such a tensor.
template <class T>
std::unique_ptr<Tensor> CreateTensorFromFile(const char* path, const std::vector<int64_t>& dims,
                                             DataType type, Format format = FORMAT_ND) {
  std::ifstream file(path, std::ios::binary);
  const std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  auto tensor = std::make_unique<Tensor>(TensorDesc(ge::Shape(dims), format, type), bytes);
  return file && tensor->IsValid() == GRAPH_SUCCESS ? std::move(tensor) : nullptr;
}

class EsGraphBuilder {
 public:
  explicit EsGraphBuilder(const char* name) : builder_(std::make_unique<EsCGraphBuilder>(name)) {}

  EsCGraphBuilder* GetCGraphBuilder() const { return builder_.get(); }

  // An input with no sizes takes the type of the tensor that a run gives it.
  EsTensorHolder CreateInput(int64_t index, const char* name = nullptr, DataType type = DT_FLOAT,
                             Format format = FORMAT_ND, const std::vector<int64_t>& shape = {}) {
    const TensorDesc desc(ge::Shape(shape), format, type);
    return builder_->Make("source", "Data", index, name, tvm_ascend::Described(desc));
  }
  EsTensorHolder CreateInput(int64_t index, const char* name, const char* /* type */) {
    return CreateInput(index, name);
  }

  std::vector<EsTensorHolder> CreateInputs(size_t count, size_t first = 0) {
    std::vector<EsTensorHolder> inputs;
    while (inputs.size() < count) inputs.push_back(CreateInput(static_cast<int64_t>(first++)));
    return inputs;
  }
  template <size_t kCount>
  std::array<EsTensorHolder, kCount> CreateInputs(size_t first = 0) {
    std::array<EsTensorHolder, kCount> inputs;
    for (EsTensorHolder& input : inputs) input = CreateInput(static_cast<int64_t>(first++));
    return inputs;
  }

  // It is zero until an Assign, and its Session keeps it by name.
  EsTensorHolder CreateVariable(int32_t index, const char* name) {
    return builder_->Make("source", "Variable", index, name, tvm_ascend::Described(TensorDesc()));
  }

  template <class T>
  std::unique_ptr<Tensor> CreateTensor(const std::vector<T>& values,
                                       const std::vector<int64_t>& dims, DataType type,
                                       Format format = FORMAT_ND) {
    return std::make_unique<Tensor>(tvm_ascend::TensorOf(values, dims, type, format));
  }
  std::unique_ptr<Tensor> CreateBoolTensor(const std::vector<bool>& values,
                                           const std::vector<int64_t>& dims,
                                           Format format = FORMAT_ND) {
    return CreateTensor(std::vector<uint8_t>(values.begin(), values.end()), dims, DT_BOOL, format);
  }

  template <class T>
  EsTensorHolder CreateConst(const std::vector<T>& values, const std::vector<int64_t>& dims,
                             DataType type = tvm_ascend::TypeOf<T>(), Format format = FORMAT_ND) {
    return builder_->Make("constant", tvm_ascend::TensorOf(values, dims, type),
                          tvm_ascend::FormatName(format));
  }
  template <class T>
  EsTensorHolder CreateConstV2(const std::vector<T>& values, const std::vector<int64_t>& dims,
                               DataType type, Format format = FORMAT_ND) {
    return CreateConst(values, dims, type, format);
  }
  template <class T>
  EsTensorHolder CreateVector(const std::vector<T>& values) {
    return CreateConst(values, {static_cast<int64_t>(values.size())});
  }
  template <class T>
  EsTensorHolder CreateScalar(T value) {
    return CreateConst(std::vector<T>{value}, {});
  }

  template <class T>
  Status SetAttr(const char* name, const T& value) {
    const tvm_ascend::Remote graph(builder_->session, builder_->Call("graph_of").value.number);
    return graph.Edit("set_graph_attr", name, value);
  }

  static Status SetOutput(const EsTensorHolder& tensor, int64_t index) {
    EsCTensorHolder* held = tensor.GetCTensorHolder();
    return held == nullptr ? FAILED : held->owner->Edit("set_output", held->handle, index);
  }

  // With no outputs, each tensor that nothing reads is one.
  std::unique_ptr<Graph> BuildAndReset(const std::vector<EsTensorHolder>& outputs = {}) const {
    int64_t index = 0, graph = 0;
    for (const EsTensorHolder& output : outputs) builder_->Edit("set_output", output, index++);
    builder_->Read(graph, "build");
    return std::make_unique<Graph>(builder_->session, graph);
  }

 private:
  std::unique_ptr<EsCGraphBuilder> builder_;
};

}  // namespace ge::es
