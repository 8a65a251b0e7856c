// The root of a saved model, and the executor that its function `default` makes.
#include <tvm/ffi/reflection/registry.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "json.h"
#include "variant.h"

namespace ascend::module {
namespace {

template <typename Items, typename Show>
std::string joined(const Items& items, const char* separator, Show show) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : separator).append(show(item));
  return text;
}

std::string quoted(const std::string& name) { return "'" + name + "'"; }

// The functions of Relay's graph executor. It keeps inputs and outputs, so it serves one thread.
class Executor final : public ffi::ModuleObj {
 public:
  Executor(ffi::Module root, const Json& manifest, std::vector<Variant*> variants)
      : root_(std::move(root)), variants_(std::move(variants)) {
    if (variants_.empty()) fail("The saved model holds no compiled variant.");
    for (const Json& input : manifest["inputs"].array()) {
      input_names_.push_back(input["name"].string());
    }
    for (const Json& name : manifest["outputs"].array()) output_names_.push_back(name.string());
    inputs_.resize(input_names_.size());
    if (const Json* needs_host = manifest.find("needs_host"); needs_host && needs_host->boolean()) {
      host_ = ffi::Function::GetGlobalRequired("ascend.host_function")(root_).cast<ffi::Function>();
    }
  }

  const char* kind() const final { return "ascend.executor"; }

  ffi::Optional<ffi::Function> GetFunction(const ffi::String& name) final {
    if (name == "set_input") return method(&Executor::set_input);
    if (name == "get_input") return method(&Executor::get_input);
    if (name == "get_output") return method(&Executor::get_output);
    if (name == "get_num_inputs") return method(&Executor::count_inputs);
    if (name == "get_num_outputs") return method(&Executor::count_outputs);
    if (name == "run") return method(&Executor::run);
    if (name == "describe_run") return method(&Executor::describe_run);
    if (name == "empty_tensor") return method(&Executor::empty_tensor);
    if (name == "describe_model") return root_->GetFunction(name);
    return std::nullopt;
  }

 private:
  template <typename Returned, typename... Arguments>
  ffi::Function method(Returned (Executor::*member)(Arguments...)) {
    return ffi::Function::FromTyped(
        [self = ffi::GetObjectPtr<Executor>(this), member](Arguments... arguments) {
          return (self.get()->*member)(arguments...);
        });
  }

  // `key` is a name or a position.
  static size_t position(ffi::AnyView key, const ffi::Array<ffi::String>& names,
                         const std::string& what) {
    const std::optional<int64_t> number = key.try_cast<int64_t>();
    const std::string name = number ? "" : key.cast<std::string>();
    const int64_t position =
        number.value_or(std::find(names.begin(), names.end(), name) - names.begin());
    if (position < 0 || position >= int64_t(names.size())) {
      fail("The model has no " + what + " " + (number ? std::to_string(*number) : quoted(name)) +
           ". Its " + what + "s are " + joined(names, ", ", quoted) + ".");
    }
    return position;
  }

  // Over RPC, its device tells the client where to put inputs.
  ffi::Tensor empty_tensor() { return new_tensor(ffi::Shape({0}), {kDLUInt, 8, 1}); }

  int64_t count_inputs() { return input_names_.size(); }
  int64_t count_outputs() { return output_names_.size(); }

  void set_input(ffi::AnyView key, ffi::TensorView value) {
    const size_t at = position(key, input_names_, "input");
    const std::string name = quoted(input_names_[at]);
    const auto fits = [&](const Variant* variant) { return variant->inputs()[at].fits(value); };
    if (!host_ && std::none_of(variants_.begin(), variants_.end(), fits)) {
      const auto type = [&](const Variant* variant) { return variant->inputs()[at].type(); };
      fail("Input " + name + " has the dtype and shape " + type_of(value) +
           ", and the model was compiled for " + joined(variants_, " or ", type) + ".");
    }
    if (value.device().device_type != kDLCPU || !value.IsContiguous()) {
      fail("Input " + name + " must be a contiguous tensor on the CPU.");
    }
    // A new tensor: an earlier output may be the earlier input itself.
    const ffi::Tensor copy = new_tensor(value.shape(), value.dtype());
    std::copy_n(static_cast<const char*>(value.data_ptr()) + value.byte_offset(),
                ffi::GetDataSize(value), static_cast<char*>(copy.data_ptr()));
    inputs_[at] = copy;
  }

  // An input of one fixed shape may be filled in place, without `set_input`.
  ffi::Tensor get_input(ffi::AnyView key) {
    const size_t at = position(key, input_names_, "input");
    if (host_) return given(at);
    const Input& input = variants_[0]->inputs()[at];
    const auto is_free = [](int64_t size) { return size < 0; };
    if (!inputs_[at] && variants_.size() == 1 && input.shape &&
        std::none_of(input.shape->begin(), input.shape->end(), is_free)) {
      inputs_[at] = new_tensor(ffi::Shape(*input.shape), input.dtype);
      std::memset(inputs_[at]->data_ptr(), 0, ffi::GetDataSize(*inputs_[at]));
    }
    return given(at);
  }

  ffi::Tensor given(size_t at) const {
    if (!inputs_[at]) fail("Input " + quoted(input_names_[at]) + " is missing. Call set_input.");
    return *inputs_[at];
  }

  ffi::Tensor get_output(ffi::AnyView key) {
    const size_t at = position(key, output_names_, "output");
    if (!outputs_) fail("The model has no outputs yet. Call run first.");
    return (*outputs_)[at];
  }

  // Gives the warning that it raised, or "": an RPC client would not hear of it otherwise.
  std::string run() { return traced_run(1).second.warning; }

  // Runs, and gives the variant's notes and the trace as JSON, which also passes over RPC.
  std::string describe_run(int64_t max_steps) {
    const auto [notes, result] = traced_run(max_steps);
    const auto number = [](int64_t value) { return std::to_string(value); };
    const auto list = [](const std::string& items) { return concat("[", items, "]"); };
    const auto step = [&](const auto& values) { return list(joined(values, ",", number)); };
    return list(concat(notes, ",", list(joined(result.trace, ",", step))));
  }

  // The notes are empty unless more than one step is traced.
  std::pair<std::string, Result> traced_run(size_t max_steps) {
    outputs_.reset();
    ffi::Array<ffi::Tensor> inputs;
    for (size_t at = 0; at < inputs_.size(); ++at) inputs.push_back(given(at));
    if (host_) {
      const auto answer = (*host_)(inputs, max_steps > 1).cast<ffi::Array<ffi::Any>>();
      outputs_ = answer[0].cast<ffi::Array<ffi::Tensor>>();
      return {answer[1].cast<std::string>(), Result{*outputs_, {}, max_steps}};
    }
    const auto accepts = [](const Input& input, const ffi::Tensor& t) { return input.accepts(t); };
    for (Variant* variant : variants_) {
      if (std::equal(variant->inputs().begin(), variant->inputs().end(), inputs.begin(), accepts)) {
        Result result = variant->run(inputs, max_steps);
        outputs_ = result.outputs;
        return {max_steps > 1 ? variant->notes() : "", std::move(result)};
      }
    }
    fail("The model was not compiled for these shapes, or these values, of its inputs " +
         joined(input_names_, ", ", quoted) + ": " + joined(inputs, ", ", type_of) + ".");
  }

  ffi::Module root_;  // owns the variants
  std::vector<Variant*> variants_;
  std::optional<ffi::Function> host_;  // pads for a range of sizes, and goes from stage to stage
  ffi::Array<ffi::String> input_names_, output_names_;
  std::vector<std::optional<ffi::Tensor>> inputs_;
  std::optional<ffi::Array<ffi::Tensor>> outputs_;
};

// Imports the pool of weights and the variants. Its manifest is JSON.
class Model final : public SavedModule<Model> {
 public:
  static constexpr const char* kKind = "ascend.model";

  explicit Model(std::string manifest) : manifest_(std::move(manifest)) {}
  explicit Model(const ffi::Bytes& saved) : manifest_(Reader(saved).text()) {}

  ffi::Bytes SaveToBytes() const final { return Writer().text(manifest_).finish(); }

  ffi::Optional<ffi::Function> GetFunction(const ffi::String& name) final {
    if (name == "describe_model") {
      return ffi::Function::FromTyped([self = shared()] { return self->manifest_; });
    }
    if (name == "default") {
      // The arguments are devices. Tensors live on the host, whichever is named.
      return ffi::Function::FromPacked([self = shared()](ffi::PackedArgs, ffi::Any* executor) {
        *executor = ffi::Module(ffi::make_object<Executor>(
            ffi::Module(self), Json::parse(self->manifest_), Variant::imported_by(*self)));
      });
    }
    return std::nullopt;
  }

 private:
  std::string manifest_;
};

}  // namespace

TVM_FFI_STATIC_INIT_BLOCK() {
  Model::register_loader();
  ffi::reflection::GlobalDef().def("ascend.model_module",
                                   [](const std::string& manifest, const ffi::Module& weights,
                                      const ffi::Array<ffi::Module>& variants) {
                                     ffi::Module model(ffi::make_object<Model>(manifest));
                                     // TVM can save a module with many importers only if it numbers
                                     // it after all of them. It numbers the root's first import
                                     // last.
                                     model->ImportModule(weights);
                                     for (const ffi::Module& variant : variants)
                                       model->ImportModule(variant);
                                     return model;
                                   });
}

}  // namespace ascend::module
