// The main function of a project's host side, which answers one request. calls.py is the other end.
// This file is compiled as a source of the project.

#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "tvm_ascend/op_host/describe.h"

namespace tvm_ascend::op_host {
namespace {

// What is made here lasts until the process ends, as the contexts hand out plain pointers.
template <class T>
gert::ContinuousVector* NewList(const Value& list) {
  T* items = new T[list.items.size() + 1]();
  for (size_t n = 0; n < list.items.size(); ++n) items[n] = list[n].As<T>();
  return new gert::TypedContinuousVector<T>(items, list.items.size());
}

// An optional attribute with no default is zero or empty.
const void* NewAttribute(const std::string& type, const Value& value) {
  if (type == "int" || type == "bool") return new int64_t(value.number);
  if (type == "float") return new float(value.tag == Value::kNone ? 0 : value.As<float>());
  if (type == "string") return value.text.c_str();
  if (type == "list_int") return NewList<int64_t>(value);
  if (type == "list_float") return NewList<float>(value);
  if (type == "list_bool") return NewList<bool>(value);
  auto* rows = new std::vector<gert::ContinuousVector>;
  for (const Value& row : value.items) rows->push_back(*NewList<int64_t>(row));
  return new gert::ContinuousVectorVector(rows->data(), rows->size());
}

void ReadSide(const Value& ports, Side& side) {
  for (const Value& port : ports.items) {
    side.ports.push_back({side.tensors.size(), port[1].items.size()});
    for (const Value& tensor : port[1].items) {
      gert::StorageShape shape;
      for (const Value& size : tensor[0].items) shape.MutableOriginShape().AppendDim(size.number);
      for (const Value& size : tensor[1].items) shape.MutableStorageShape().AppendDim(size.number);
      const gert::StorageFormat format(ge::Format(tensor[2].number), ge::Format(tensor[3].number));
      const void* data = tensor[5].tag == Value::kNone ? nullptr : tensor[5].text.data();
      side.tensors.emplace_back(port[0].text, shape, format, ge::DataType(tensor[4].number), data);
    }
  }
}

Call ReadCall(const Value& request) {
  Call call;
  call.type = request[1].text;
  ReadSide(request[2], call.inputs);
  ReadSide(request[3], call.outputs);
  std::vector<gert::RuntimeAttrs::Entry> attrs;
  for (const Value& attr : request[4].items) {
    attrs.push_back({attr[0].text, attr[1].text, NewAttribute(attr[1].text, attr[2])});
  }
  call.attrs = gert::RuntimeAttrs(attrs);
  return call;
}

struct Failure {
  std::string how;
};

void Check(ge::graphStatus status) {
  if (status == ge::GRAPH_FAILED) throw Failure{"returned GRAPH_FAILED"};
  if (status != ge::GRAPH_SUCCESS) throw Failure{"returned the status " + std::to_string(status)};
}

Value InferShapes(Call& call) {
  gert::InferShapeContext context(call);
  Check(FunctionsOf(call.type).infer_shape(&context));
  return Each(call.outputs.tensors, [](const gert::Tensor& output) {
    const gert::Shape& shape = output.GetOriginShape();
    return std::vector<int64_t>(&shape[0], &shape[0] + shape.GetDimNum());
  });
}

Value InferDataTypes(Call& call) {
  gert::InferDataTypeContext context(call);
  Check(FunctionsOf(call.type).infer_dtype(&context));
  return Each(call.outputs.tensors,
              [](const gert::Tensor& output) { return static_cast<int>(output.GetDataType()); });
}

Value Tile(Call& call, const Value& chip) {
  const auto figures = chip.As<std::vector<uint64_t>>();
  std::memcpy(&Chip(), figures.data(), std::min(sizeof Chip(), figures.size() * sizeof(uint64_t)));
  const Functions& functions = FunctionsOf(call.type);
  void* compile_info = functions.parse ? functions.new_compile_info() : nullptr;
  gert::TilingParseContext parsing(call, compile_info);
  if (functions.parse) Check(functions.parse(&parsing));
  gert::TilingContext context(call, compile_info);
  Check(functions.tiling(&context));
  const gert::TilingData& data = *context.GetRawTilingData();
  const std::string bytes(static_cast<const char*>(data.GetData()), data.GetDataSize());
  return List(context.GetBlockDim(), context.GetTilingKey(), *context.GetWorkspaceSizes(1),
              Value(bytes, Value::kBytes), DescribeTemplate(call.type));
}

std::vector<ops::OpDef> DeclareOperators() {
  std::vector<ops::OpDef> all;
  for (const auto declare : Operators()) {
    ops::OpDef& op = all.emplace_back(declare());
    Functions& functions = FunctionsOf(op.type_);
    if (op.ai_core_.tiling_ != nullptr) functions.tiling = op.ai_core_.tiling_;
    if (functions.tiling == nullptr) functions.tiling = functions.device_tiling;
    for (const LaterConfig& config : LaterConfigs()) {
      if (config.type == op.type_) op.AICore().AddConfig(config.soc, config.make());
    }
  }
  return all;
}

Value Answer(const Value& request) {
  const std::vector<ops::OpDef> all = DeclareOperators();
  const std::string& question = request[0].text;
  if (question == "operators") return Each(all, DescribeOperator);
  Call call = ReadCall(request);
  if (question == "shapes") return InferShapes(call);
  return question == "dtypes" ? InferDataTypes(call) : Tile(call, request[5]);
}

// How it failed, or nothing; the result; and what may explain a failure.
Value Reply(const Value& request) {
  try {
    const Value result = Answer(request);
    return List("", result, Doubts());
  } catch (const Failure& failure) {
    return List(failure.how, Value(), Doubts());
  } catch (const std::exception& error) {
    return List(std::string("stopped, as ") + error.what() + ",", Value(), Doubts());
  }
}

void ShowDoubts(int number) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, Doubts().data(), Doubts().size());
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace
}  // namespace tvm_ascend::op_host

int main(int count, char** words) {
  using namespace tvm_ascend;
  std::FILE* file = count == 3 ? std::fopen(words[1], "rb") : nullptr;
  if (file == nullptr) return 2;
  std::string request, reply;
  char part[4096];
  while (const size_t size = std::fread(part, 1, sizeof part, file)) request.append(part, size);
  std::fclose(file);

  std::setvbuf(stdout, nullptr, _IONBF, 0);  // so that what was printed outlasts a crash
  std::signal(SIGSEGV, op_host::ShowDoubts);
  const char* at = request.data();
  op_host::Reply(Value::Decode(at)).Encode(reply);

  file = std::fopen(words[2], "wb");
  if (file == nullptr || std::fwrite(reply.data(), 1, reply.size(), file) < reply.size()) return 2;
  return std::fclose(file) == 0 ? 0 : 2;
}
