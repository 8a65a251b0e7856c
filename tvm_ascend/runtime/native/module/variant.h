// A model as it was compiled for one set of input shapes.
#pragma once

#include <tvm/ffi/container/shape.h>
#include <tvm/ffi/container/tensor.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "saved_module.h"

namespace ascend::module {

struct Input {
  std::string name;
  DLDataType dtype;
  std::optional<std::vector<int64_t>> shape;  // a free dimension is -1
  std::optional<std::string> value;           // in hexadecimal, if the variant depends on it

  bool fits(const ffi::TensorView& tensor) const;     // in dtype and shape
  bool accepts(const ffi::TensorView& tensor) const;  // in value too
  std::string type() const;
};

std::string type_of(const ffi::TensorView& tensor);

struct Result {
  ffi::Array<ffi::Tensor> outputs;
  // Each step taken: its number and then, if its sizes were not known, the bytes of its tensors.
  std::vector<std::vector<int64_t>> trace;
  size_t max_steps;  // in a full trace, each further step replaces the last
  std::map<const void*, std::string_view> input_names = {};  // by address, while the run lasts
  std::string warning = {};
  std::vector<int64_t> sizes = {};  // of a variant for a range of sizes, those of this run
};

// Of the run that this thread is in. Null if TVM's own VM runs the model.
Result* current_result();

// Imports one VM executable. Any number of threads may run it at once.
class Variant final : public SavedModule<Variant> {
 public:
  static constexpr const char* kKind = "ascend.variant";

  // `header` is the JSON that running needs; `notes`, the profile's data, is only kept.
  Variant(std::string header, std::string notes);
  explicit Variant(const ffi::Bytes& saved) : Variant(Reader(saved)) {}

  const std::vector<Input>& inputs() const { return inputs_; }
  const std::string& notes() const { return notes_; }
  Result run(const ffi::Array<ffi::Tensor>& inputs, size_t max_steps = 1,
             std::vector<int64_t> sizes = {});

  ffi::Bytes SaveToBytes() const final { return Writer().text(header_).text(notes_).finish(); }
  ffi::Optional<ffi::Function> GetFunction(const ffi::String& name) final;

 private:
  explicit Variant(Reader reader) : header_(reader.text()), notes_(reader.text()) { read_header(); }
  void read_header();
  ffi::Function start_machine() const;

  std::string header_;
  std::string notes_;
  ffi::String entry_;
  std::vector<Input> inputs_;
  std::vector<std::string> step_places_;  // for errors; empty where the step says it itself
  Spares<ffi::Function> machines_;        // the entry function of each idle VM
};

// A compact tensor in host memory, aligned as TVM's code expects.
ffi::Tensor new_tensor(ffi::ShapeView shape, DLDataType dtype);

}  // namespace ascend::module
