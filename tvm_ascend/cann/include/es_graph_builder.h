// Eager Style in C++: the builder. Failures are as in es_funcs.h.
#pragma once

#include "es_tensor_holder.h"
#include "graph/graph.h"

namespace ge::es {

class EsGraphBuilder {
 public:
  explicit EsGraphBuilder(const char* name)
      : builder_(EsCreateGraphBuilder(name), EsDestroyGraphBuilder) {}

  EsCGraphBuilder* GetCGraphBuilder() const { return builder_.get(); }

  EsTensorHolder CreateInput(int64_t index, const char* name = nullptr, DataType type = DT_FLOAT,
                             Format format = FORMAT_ND, const std::vector<int64_t>& shape = {}) {
    return EsCreateGraphInputWithDetails(
        builder_.get(), index, name, nullptr, static_cast<C_DataType>(type),
        static_cast<C_Format>(format), shape.data(), static_cast<int64_t>(shape.size()));
  }

  // The bytes of `values` are those of the constant, so uint16_t can hold DT_FLOAT16.
  template <class T>
  EsTensorHolder CreateConst(const std::vector<T>& values, const std::vector<int64_t>& dims,
                             DataType type = TypeOf<T>()) {
    uint64_t count = 1;
    for (int64_t size : dims) count *= static_cast<uint64_t>(size);
    if (count != values.size() || static_cast<int>(sizeof(T)) != GetSizeByDataType(type)) {
      EsFail(builder_.get(), "The values of a constant do not fit its dimensions and its dtype.");
      return {};
    }
    return EsCreateConst(builder_.get(), values.data(), dims.data(),
                         static_cast<int64_t>(dims.size()), static_cast<C_DataType>(type));
  }

  template <class T>
  EsTensorHolder CreateScalar(T value) {
    return CreateConst(std::vector<T>{value}, {});
  }

  EsTensorHolder CreateVector(const std::vector<int64_t>& values) {
    return CreateConst(values, {static_cast<int64_t>(values.size())});
  }

  Status SetOutput(const EsTensorHolder& tensor, int64_t index, const char* name = nullptr) {
    if (tensor.GetCTensorHolder() == nullptr ||
        EsGetOwnerBuilder(tensor.GetCTensorHolder()) != builder_.get()) {
      EsFail(builder_.get(), "An output is empty, or belongs to another graph builder.");
      return FAILED;
    }
    return EsSetNamedGraphOutput(tensor.GetCTensorHolder(), index, name);
  }

  // Null after any failure, whose cause is then EsGetLastError().
  std::unique_ptr<Graph> BuildAndReset(const std::vector<EsTensorHolder>& outputs = {}) {
    int64_t index = 0;
    for (const EsTensorHolder& output : outputs) SetOutput(output, index++);
    const std::shared_ptr<EsCGraph> graph(EsBuildGraphAndReset(builder_.get()), EsDestroyGraph);
    if (graph == nullptr) return nullptr;
    return std::make_unique<Graph>(
        [graph](const char* path) { return EsSaveGraph(graph.get(), path); });
  }

 private:
  template <class T>
  static DataType TypeOf() {
    static_assert(std::is_arithmetic_v<T>, "Give the DataType of this constant.");
    const char* kind = std::is_floating_point_v<T> ? "float" : std::is_signed_v<T> ? "int" : "uint";
    return DataTypeNamed(kind + std::to_string(8 * sizeof(T)));
  }

  std::unique_ptr<EsCGraphBuilder, void (*)(EsCGraphBuilder*)> builder_;
};

}  // namespace ge::es
