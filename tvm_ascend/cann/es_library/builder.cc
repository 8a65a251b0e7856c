// Inputs, constants and outputs, and the graph file.
#include "builder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <set>
#include <utility>

struct EsCGraph {
  std::string text;
};

namespace eager {
namespace {

thread_local std::string last_error;

uint32_t status(bool succeeded) { return succeeded ? 0 : 0xFFFFFFFF; }

template <class Work>
EsCTensorHolder* new_tensor(EsCGraphBuilder* builder, Work work) {
  EsCTensorHolder* tensor = nullptr;
  attempt(builder, [&] {
    if (!builder) throw std::invalid_argument("The graph builder is NULL.");
    tensor = &builder->tensors.emplace_back(work());
  });
  return tensor;
}

// A NULL comes from an earlier failure, whose message is the better one.
uint32_t refuse_null(const char* cause) {
  if (last_error.empty()) fail(nullptr, cause);
  return status(false);
}

template <class Work>
uint32_t change_input(EsCTensorHolder* tensor, Work work) {
  if (!tensor) return refuse_null("The tensor is NULL.");
  return status(attempt(tensor->builder, [&] {
    if (!tensor->is_input)
      throw std::invalid_argument("Only an input's shape and dtype can be set.");
    work(tensor->builder->inputs.at(tensor->step));
  }));
}

template <class Port>
void check_numbering(const std::map<int64_t, Port>& ports, const std::string& kind) {
  std::set<std::string> names;
  for (const auto& [index, port] : ports) {
    if (index != std::ssize(names))
      throw std::invalid_argument("The graph has no " + kind + " " + std::to_string(names.size()) +
                                  ". They are numbered from 0.");
    if (!names.insert(port.name).second)
      throw std::invalid_argument("Two " + kind + "s are named " + port.name + ".");
  }
}

std::string file_text(const EsCGraphBuilder& builder) {
  if (builder.outputs.empty()) throw std::invalid_argument("The graph has no outputs.");
  check_numbering(builder.inputs, "input");
  check_numbering(builder.outputs, "output");
  const auto result = [&](const EsCTensorHolder* tensor) {
    const int64_t step = tensor->step + (tensor->is_input ? 0 : std::ssize(builder.inputs));
    return "{\"step\": " + std::to_string(step) +
           ", \"output\": " + std::to_string(tensor->output) + "}";
  };
  std::string text =
      R"({"format": "tvm-ascend graph", "version": 1, "name": )" + builder.name + ", \"steps\": [";
  const char* separator = "\n";
  for (const auto& [index, input] : builder.inputs) {
    text.append(std::exchange(separator, ",\n"));
    text += "{\"input\": " + input.name + ", \"shape\": " + input.shape +
            ", \"dtype\": " + input.dtype + "}";
  }
  for (const Text& step : builder.steps) {
    text.append(std::exchange(separator, ",\n"));
    for (const auto& piece : step) {
      const std::string* plain = std::get_if<std::string>(&piece);
      plain ? text.append(*plain) : text.append(result(std::get<1>(piece)));
    }
  }
  text += "\n], \"outputs\": {";
  for (const auto& [index, output] : builder.outputs) {
    text.append(index ? ", " : "").append(output.name + ": " + result(output.tensor));
  }
  return text + "}}\n";
}

bool write_file(const std::string& path, const char* mode, const std::string& text) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (!file) return false;
  const bool written = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  return std::fclose(file) == 0 && written;
}

void save(const std::string& text, const std::string& path) {
  static std::atomic<int> drafts;
  const auto refusal = [&] {
    return std::runtime_error("Cannot write " + literal(path) + ": " + std::strerror(errno) + ".");
  };
  if (struct stat found; stat(path.c_str(), &found) == 0 && !S_ISREG(found.st_mode)) {
    if (!write_file(path, "w", text)) throw refusal();  // such as /dev/stdout
    return;
  }
  const std::string target = std::filesystem::weakly_canonical(path);
  const std::string draft =
      target + "." + std::to_string(getpid()) + "." + std::to_string(drafts++);
  if (!write_file(draft, "wx", text) || std::rename(draft.c_str(), target.c_str()) != 0) {
    const std::runtime_error error = refusal();
    if (errno != EEXIST) std::remove(draft.c_str());
    throw error;
  }
}

}  // namespace

void fail(EsCGraphBuilder* builder, const std::string& cause) {
  if (builder && builder->failure.empty()) builder->failure = cause;
  last_error = builder ? builder->failure : cause;
}

}  // namespace eager

using namespace eager;

const char* EsGetLastError() { return last_error.c_str(); }

void EsFail(EsCGraphBuilder* builder, const char* cause) { fail(builder, cause); }

EsCGraphBuilder* EsCreateGraphBuilder(const char* name) {
  auto* builder = new EsCGraphBuilder;
  builder->name = literal(name ? name : "main");
  return builder;
}

void EsDestroyGraphBuilder(EsCGraphBuilder* builder) { delete builder; }

EsCGraphBuilder* EsGetOwnerBuilder(EsCTensorHolder* tensor) {
  return tensor ? tensor->builder : nullptr;
}

EsCTensorHolder* EsCreateGraphInputWithDetails(EsCGraphBuilder* builder, int64_t index,
                                               const char* name, const char* type,
                                               C_DataType data_type, C_Format, const int64_t* dims,
                                               int64_t dim_num) {
  return new_tensor(builder, [&] {
    if (type && !EsSameText(type, "Data"))
      throw std::invalid_argument("The type of an input is Data, not " + literal(type) + ".");
    const Input input{literal(name ? name : "input_" + std::to_string(index)),
                      literal(row_of(data_type).name), shape(dims, dim_num)};
    if (!builder->inputs.emplace(index, input).second)
      throw std::invalid_argument("The graph already has an input " + std::to_string(index) + ".");
    return EsCTensorHolder{builder, true, index, 0};
  });
}

EsCTensorHolder* EsCreateGraphInput(EsCGraphBuilder* builder, int64_t index) {
  return EsCreateGraphInputWithDetails(builder, index, nullptr, nullptr, C_DT_FLOAT, C_FORMAT_ND,
                                       nullptr, 0);
}

uint32_t EsSetShape(EsCTensorHolder* tensor, const int64_t* dims, int64_t dim_num) {
  return change_input(tensor, [&](Input& input) { input.shape = shape(dims, dim_num); });
}

uint32_t EsSetDataType(EsCTensorHolder* tensor, C_DataType data_type) {
  return change_input(tensor, [&](Input& input) { input.dtype = literal(row_of(data_type).name); });
}

EsCTensorHolder* EsCreateConst(EsCGraphBuilder* builder, const void* values, const int64_t* dims,
                               int64_t dim_num, C_DataType data_type) {
  return new_tensor(builder, [&] {
    builder->steps.push_back(
        {R"({"constant": "", "value": )" + array({values, dims, dim_num, data_type}) + "}"});
    return EsCTensorHolder{builder, false, std::ssize(builder->steps) - 1, 0};
  });
}

EsCTensorHolder* EsCreateConstFloat(EsCGraphBuilder* builder, const float* values,
                                    const int64_t* dims, int64_t dim_num) {
  return EsCreateConst(builder, values, dims, dim_num, C_DT_FLOAT);
}

EsCTensorHolder* EsCreateConstInt64(EsCGraphBuilder* builder, const int64_t* values,
                                    const int64_t* dims, int64_t dim_num) {
  return EsCreateConst(builder, values, dims, dim_num, C_DT_INT64);
}

EsCTensorHolder* EsCreateVectorInt64(EsCGraphBuilder* builder, const int64_t* values,
                                     int64_t size) {
  return EsCreateConst(builder, values, &size, 1, C_DT_INT64);
}

EsCTensorHolder* EsCreateScalarFloat(EsCGraphBuilder* builder, float value) {
  return EsCreateConst(builder, &value, nullptr, 0, C_DT_FLOAT);
}

EsCTensorHolder* EsCreateScalarInt32(EsCGraphBuilder* builder, int32_t value) {
  return EsCreateConst(builder, &value, nullptr, 0, C_DT_INT32);
}

EsCTensorHolder* EsCreateScalarInt64(EsCGraphBuilder* builder, int64_t value) {
  return EsCreateConst(builder, &value, nullptr, 0, C_DT_INT64);
}

uint32_t EsSetGraphOutput(EsCTensorHolder* tensor, int64_t index) {
  return EsSetNamedGraphOutput(tensor, index, nullptr);
}

uint32_t EsSetNamedGraphOutput(EsCTensorHolder* tensor, int64_t index, const char* name) {
  if (!tensor) return refuse_null("An output is NULL.");
  return status(attempt(tensor->builder, [&] {
    const Output output{literal(name ? name : "output" + std::to_string(index)), tensor};
    if (!tensor->builder->outputs.emplace(index, output).second)
      throw std::invalid_argument("The graph already has an output " + std::to_string(index) + ".");
  }));
}

EsCGraph* EsBuildGraphAndReset(EsCGraphBuilder* builder) {
  EsCGraph* graph = nullptr;
  attempt(builder, [&] {
    if (!builder) throw std::invalid_argument("The graph builder is NULL.");
    if (!builder->failure.empty()) throw std::invalid_argument(builder->failure);
    graph = new EsCGraph{file_text(*builder)};
    builder->steps.clear();
    builder->failure = "The builder has already built its graph.";
  });
  return graph;
}

uint32_t EsSaveGraph(const EsCGraph* graph, const char* path) {
  if (!graph) return refuse_null("The graph is NULL.");
  return status(attempt(nullptr, [&] {
    if (!path || !*path) throw std::invalid_argument("The path of the graph file is empty.");
    save(graph->text, path);
  }));
}

void EsDestroyGraph(EsCGraph* graph) { delete graph; }
