#include "variant.h"

#include <tvm/ffi/reflection/registry.h>

#include <algorithm>
#include <new>
#include <utility>

#include "json.h"

namespace ascend::module {
namespace {

// TVM's pooled allocator never gives memory back, not even that of a dropped variant.
constexpr int kNaiveAllocator = 1;
constexpr std::align_val_t kAlignment{64};

thread_local Result* current = nullptr;

class Tracing {
 public:
  explicit Tracing(Result& result) : outer_(std::exchange(current, &result)) {}
  ~Tracing() { current = outer_; }

 private:
  Result* outer_;
};

void begin_step(int64_t step) {
  check_signals();
  if (!current) return;
  if (current->trace.size() == current->max_steps) current->trace.pop_back();
  current->trace.push_back({step});
}

void measure_step(ffi::PackedArgs tensors, ffi::Any*) {
  for (int i = 0; current && i < tensors.size(); ++i) {
    current->trace.back().push_back(ffi::GetDataSize(*tensors[i].cast<DLTensor*>()));
  }
}

void flatten(const ffi::Any& value, ffi::Array<ffi::Tensor>& tensors) {
  if (const auto fields = value.as<ffi::Array<ffi::Any>>()) {
    for (const ffi::Any& field : *fields) flatten(field, tensors);
  } else if (const auto shape = value.as<ffi::Shape>()) {
    ffi::Tensor sizes = new_tensor(ffi::Shape({int64_t(shape->size())}), {kDLInt, 64, 1});
    std::copy(shape->begin(), shape->end(), static_cast<int64_t*>(sizes.data_ptr()));
    tensors.push_back(sizes);
  } else {
    tensors.push_back(value.cast<ffi::Tensor>());
  }
}

std::string hexadecimal(const ffi::TensorView& tensor) {
  const auto* bytes = static_cast<const unsigned char*>(tensor.data_ptr()) + tensor.byte_offset();
  std::string text;
  for (size_t i = 0; i < ffi::GetDataSize(tensor); ++i) {
    text += {"0123456789abcdef"[bytes[i] >> 4], "0123456789abcdef"[bytes[i] & 15]};
  }
  return text;
}

template <typename Sizes>
std::string describe(DLDataType dtype, const Sizes& sizes) {
  std::string text;
  for (const int64_t size : sizes) {
    text += (text.empty() ? "" : ", ") + (size < 0 ? "?" : std::to_string(size));
  }
  return std::string(ffi::DLDataTypeToString(dtype)) + "[" + text + "]";
}

}  // namespace

Result* current_result() { return current; }

ffi::Tensor new_tensor(ffi::ShapeView shape, DLDataType dtype) {
  struct Aligned {
    void AllocData(DLTensor* tensor) {
      tensor->data = ::operator new(ffi::GetDataSize(*tensor), kAlignment);
    }
    void FreeData(DLTensor* tensor) { ::operator delete(tensor->data, kAlignment); }
  };
  return ffi::Tensor::FromNDAlloc(Aligned(), shape, dtype, {kDLCPU, 0});
}

std::string type_of(const ffi::TensorView& tensor) {
  return describe(tensor.dtype(), tensor.shape());
}

std::string Input::type() const {
  return shape ? describe(dtype, *shape) : std::string(ffi::DLDataTypeToString(dtype));
}

bool Input::fits(const ffi::TensorView& tensor) const {
  const ffi::ShapeView given = tensor.shape();
  const auto same = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  return tensor.dtype() == dtype &&
         (!shape || std::equal(shape->begin(), shape->end(), given.begin(), given.end(), same));
}

bool Input::accepts(const ffi::TensorView& tensor) const {
  return fits(tensor) && (!value || *value == hexadecimal(tensor));
}

Variant::Variant(std::string header, std::string notes)
    : header_(std::move(header)), notes_(std::move(notes)) {
  read_header();
}

void Variant::read_header() {
  const Json header = Json::parse(header_);
  entry_ = header["entry"].string();
  for (const Json& place : header["places"].array()) step_places_.push_back(place.string());
  for (const Json& fields : header["inputs"].array()) {
    Input& input = inputs_.emplace_back();
    input.name = fields["name"].string();
    input.dtype = ffi::StringToDLDataType(fields["dtype"].string());
    if (fields["shape"].is<Json::Array>()) {
      input.shape.emplace();
      for (const Json& size : fields["shape"].array()) {
        input.shape->push_back(size.is<int64_t>() ? size.integer() : -1);
      }
    }
    if (fields["value"].is<std::string>()) input.value = fields["value"].string();
  }
}

ffi::Function Variant::start_machine() const {
  const auto executable = imports_[0].cast<ffi::Module>();
  const auto machine = executable->GetFunction("vm_load_executable").value()().cast<ffi::Module>();
  machine->GetFunction("vm_initialization").value()(int{kDLCPU}, 0, kNaiveAllocator);
  return machine->GetFunction(entry_).value();
}

Result Variant::run(const ffi::Array<ffi::Tensor>& inputs, size_t max_steps,
                    std::vector<int64_t> sizes) {
  Result result{.outputs = {}, .trace = {}, .max_steps = max_steps, .sizes = std::move(sizes)};
  try {
    // A machine that fails is not used again.
    std::unique_ptr<ffi::Function> machine = machines_.take();
    if (!machine) machine = std::make_unique<ffi::Function>(start_machine());
    const std::vector<ffi::Tensor> held(inputs.begin(), inputs.end());
    const std::vector<ffi::AnyView> arguments(held.begin(), held.end());
    for (size_t i = 0; i < std::min(held.size(), inputs_.size()); ++i) {
      result.input_names[held[i].data_ptr()] = inputs_[i].name;
    }
    const Tracing tracing(result);
    ffi::Any returned;
    machine->CallPacked(arguments.data(), int32_t(arguments.size()), &returned);
    flatten(returned, result.outputs);
    machines_.give_back(std::move(machine));
  } catch (const ffi::Error& error) {
    fail_at(result.trace.empty() ? "The model cannot run"
                                 : step_places_.at(result.trace.back().front()),
            error);
  } catch (const std::bad_alloc&) {
    fail("The host has too little free memory to run the model.");
  }
  return result;
}

ffi::Optional<ffi::Function> Variant::GetFunction(const ffi::String& name) {
  if (name == "describe_variant") {
    return ffi::Function::FromTyped(
        [self = shared()] { return ffi::Array<ffi::String>{self->header_, self->notes_}; });
  }
  if (name == "run_variant") {
    return ffi::Function::FromTyped([self = shared()](const ffi::Array<ffi::Tensor>& inputs,
                                                      int64_t max_steps, const ffi::Shape& sizes) {
      Result result = self->run(inputs, max_steps, {sizes.begin(), sizes.end()});
      ffi::Array<ffi::Shape> trace;
      for (auto& step : result.trace) trace.push_back(ffi::Shape(std::move(step)));
      return ffi::Array<ffi::Any>{result.outputs, trace};
    });
  }
  return std::nullopt;
}

TVM_FFI_STATIC_INIT_BLOCK() {
  Variant::register_loader();
  ffi::reflection::GlobalDef()
      .def("ascend.begin_step", begin_step)
      .def_packed("ascend.measure_step", measure_step)
      .def("ascend.variant_module",
           [](const std::string& header, const std::string& notes, const ffi::Module& executable) {
             ffi::Module variant(ffi::make_object<Variant>(header, notes));
             variant->ImportModule(executable);
             return variant;
           });
}

}  // namespace ascend::module
