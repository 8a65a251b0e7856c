// The BYOC module: one function for each region, which launches its kernels on the simulator.
#include <tvm/ffi/reflection/registry.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "json.h"
#include "launch.h"
#include "overflow_warning.h"
#include "ranges.h"
#include "shadow.h"
#include "variant.h"
#include "weights.h"

namespace ascend::module {
namespace {

std::atomic<int64_t> launch_count = 0;

// Place, Launch and Region are those of codegen/plan.py.
struct Place {
  enum Space { argument, weight, arena } space;
  int64_t index, offset, bytes;

  bool operator==(const Place&) const = default;
};

struct Launch {
  int64_t kernel;
  std::string nodes;  // for errors
  std::vector<Place> places;
  std::vector<GivenSize> sizes = {}, bounds = {};
};

struct Region {
  int64_t arena_bytes;
  std::vector<Launch> launches;
  std::vector<Padding> paddings = {};
};

Region read_region(const Json& fields) {
  static const std::map<std::string, Place::Space> spaces = {
      {"argument", Place::argument}, {"weight", Place::weight}, {"arena", Place::arena}};
  Region region{fields["arena_bytes"].integer(), {}};
  for (const Json& entry : fields["launches"].array()) {
    Launch launch{entry["kernel"].integer(), entry["nodes"].string(), {}};
    for (const Json& place : entry["places"].array()) {
      launch.places.push_back({spaces.at(place["space"].string()), place["index"].integer(),
                               place["offset"].integer(), place["bytes"].integer()});
    }
    launch.sizes = read_sizes(entry.find("sizes"));
    launch.bounds = read_sizes(entry.find("bounds"));
    region.launches.push_back(std::move(launch));
  }
  region.paddings = read_paddings(fields.find("paddings"));
  return region;
}

// Whatever an output's memory held before is dead, unless the kernel works in place or leaves gaps.
void poison_outputs(const Kernel& kernel, std::span<std::byte* const> data) {
  const auto overlap = [&](size_t a, size_t b) {
    return data[a] < data[b] + kernel.tensors[b].bytes &&
           data[b] < data[a] + kernel.tensors[a].bytes;
  };
  for (size_t output = 0; output < data.size(); ++output) {
    bool dead = kernel.tensors[output].role == Role::output && !kernel.tensors[output].has_gaps;
    for (size_t input = 0; dead && kernel.tensors[input].role == Role::input; ++input) {
      dead = !overlap(input, output);
    }
    if (dead) poison(data[output], kernel.tensors[output].bytes);
  }
}

// The nodes of the first named launch that the result of the first of `launches` leads to, or "".
std::string first_nodes(std::span<const Launch> launches) {
  Place followed = launches.front().places.front();
  for (const Launch& launch : launches) {
    if (std::ranges::find(launch.places, followed) == launch.places.end()) continue;
    if (launch.nodes.starts_with("Node")) return launch.nodes;
    followed = launch.places.back();
  }
  return "";
}

std::optional<Dtype> dtype_of(const ffi::TensorView& tensor) {
  const auto all = names(Dtype{});
  const auto found = std::ranges::find(all, std::string(ffi::DLDataTypeToString(tensor.dtype())));
  return found == all.end() ? std::nullopt : std::optional(Dtype(found - all.begin()));
}

// Imports a pool of weights. Any number of threads may call it at once: each has its own arena.
class Regions final : public SavedModule<Regions> {
 public:
  static constexpr const char* kKind = "ascend";

  Regions(std::string description, const ffi::Module& pool, const ffi::Array<ffi::Tensor>& weights)
      : description_(std::move(description)) {
    ImportModule(pool);
    for (const ffi::Tensor& tensor : weights) {
      weights_.push_back(WeightPool::from(pool)->intern(tensor));
      weight_ids_.push_back(weights_.back()->id);
    }
  }

  explicit Regions(const ffi::Bytes& saved) {
    Reader reader(saved);
    description_ = reader.text();
    for (uint64_t count = reader.number(); count > 0; --count) {
      weight_ids_.push_back(reader.number());
    }
  }

  ffi::Bytes SaveToBytes() const final {
    Writer writer;
    writer.text(description_).number(weight_ids_.size());
    for (const uint64_t id : weight_ids_) writer.number(id);
    return writer.finish();
  }

  ffi::Optional<ffi::Function> GetFunction(const ffi::String& name) final {
    reporting_errors([&] { prepare(); });
    if (name == "ascend.check_float16") {
      return ffi::Function::FromPacked([self = shared()](ffi::PackedArgs args, ffi::Any*) {
        if (self->pool_->has_warned ||
            !overflows_float16(args[1].cast<ffi::TensorView>(), args.Slice(2)))
          return;
        self->warn_once(args[0].cast<std::string>(), /*saturates=*/false);
      });
    }
    const auto region = regions_.find(name);
    if (region == regions_.end()) return std::nullopt;
    return ffi::Function::FromPacked([self = shared(), region](ffi::PackedArgs args, ffi::Any*) {
      reporting_errors([&] { self->run(region->second, args); });
    });
  }

 private:
  using Arena = std::unique_ptr<std::byte[]>;

  // Not in the constructor: a model may only be profiled or saved, and imports arrive later.
  void prepare() {
    const std::scoped_lock lock(preparing_);
    if (soc_) return;
    const Json description = Json::parse(description_);
    Soc soc = load_soc(description["soc"].string());
    kernels_.clear();
    for (const Json& image : description["kernels"].array()) {
      kernels_.push_back(load_kernel(image.string(), soc));
    }
    for (const auto& [symbol, fields] : description["regions"].object()) {
      regions_[symbol] = read_region(fields);
      arena_bytes_ = std::max(arena_bytes_, regions_[symbol].arena_bytes);
    }
    pool_ = WeightPool::imported_by(*this).at(0);
    while (weights_.size() < weight_ids_.size()) {
      weights_.push_back(pool_->find(weight_ids_[weights_.size()]));
    }
    soc_ = std::move(soc);
  }

  std::span<std::byte> block(const Place& place, ffi::PackedArgs args, std::byte* arena) const {
    if (place.space == Place::arena) return {arena, size_t(arena_bytes_)};
    if (place.space == Place::weight) {
      // The simulator refuses a store to an input.
      const std::string_view bytes = weights_.at(place.index)->bytes;
      return {reinterpret_cast<std::byte*>(const_cast<char*>(bytes.data())), bytes.size()};
    }
    if (place.index >= args.size()) throw Error("A region is called with too few tensors.");
    const auto tensor = args[place.index].cast<ffi::TensorView>();
    if (tensor.device().device_type != kDLCPU || !tensor.IsContiguous()) {
      throw Error("The AI Core takes contiguous tensors on the CPU.");
    }
    return {static_cast<std::byte*>(tensor.data_ptr()) + tensor.byte_offset(),
            ffi::GetDataSize(tensor)};
  }

  void run(const Region& region, ffi::PackedArgs args) {
    std::unique_ptr<Arena> arena = arenas_.take();
    if (!arena) arena = std::make_unique<Arena>(new std::byte[arena_bytes_]);
    if (poison_mode()) poison(arena->get(), region.arena_bytes);
    std::vector<std::byte*> data;
    Shadow shadow(*soc_, check_signals);
    for (const Launch& next : region.launches) {
      if (std::ranges::count(in_this_run(next.bounds), 0)) {
        shadow.skip();
        continue;
      }
      const Kernel& kernel = kernels_.at(next.kernel);
      const std::vector<int64_t> sizes = in_this_run(next.sizes);
      data.clear();
      for (const Tensor& tensor : kernel.tensors) {
        const Place& place = next.places.at(data.size());
        const std::span<std::byte> memory = block(place, args, arena->get());
        if (place.bytes < tensor.bytes || place.offset + place.bytes > std::ssize(memory)) {
          throw Error(concat(next.nodes, ": the memory given for '", tensor.name, "' of ",
                             kernel.name, " is too small."));
        }
        data.push_back(memory.data() + place.offset);
      }
      if (poison_mode()) poison_outputs(kernel, data);
      check_signals();
      ++launch_count;
      try {
        reporting_errors([&] {
          const bool overflowed = launch(kernel, *soc_, data, check_signals, false, sizes);
          if (!pool_->has_warned) shadow.follow(kernel, data, overflowed, sizes);
        });
      } catch (const ffi::Error& error) {
        fail_at(next.nodes, error);
      }
    }
    arenas_.give_back(std::move(arena));
    // Stale bytes in the padding would look like an overflow, here or on the AI CPU.
    for (const Padding& padding : region.paddings) {
      const bool clears = padding.is_read && !poison_mode();
      if (!clears && !shadow.has_diverged()) continue;
      const auto memory = block({Place::argument, padding.argument, 0, 0}, args, nullptr);
      const int64_t elements = args[padding.argument].cast<ffi::TensorView>().numel();
      for (const std::span<std::byte> gap : padding.within(memory, elements)) {
        if (clears) std::ranges::fill(gap, std::byte{});
        shadow.forget(gap);
      }
    }
    if (shadow.has_diverged() && !pool_->has_warned) check_results(region, args, shadow);
  }

  void check_results(const Region& region, ffi::PackedArgs args, const Shadow& shadow) {
    const size_t none = region.launches.size();
    size_t first = none;
    for (int i = 0; i < args.size(); ++i) {
      const auto dtype = dtype_of(args[i].cast<ffi::TensorView>());
      first = std::min(
          first,
          shadow.culprit(block({Place::argument, i, 0, 0}, args, nullptr), dtype).value_or(none));
    }
    if (first == none) return;
    warn_once(name_first(std::span(region.launches).subspan(first), args), soc_->saturates);
  }

  // A conversion that a pass added has no name. It goes by its reader, or the input that it reads.
  std::string name_first(std::span<const Launch> launches, ffi::PackedArgs args) const {
    const Launch& first = launches.front();
    if (const std::string nodes = first_nodes(launches); !nodes.empty()) {
      return nodes == first.nodes ? nodes : nodes + " (an input, converted to float16)";
    }
    if (const Result* run = current_result(); run && first.places[0].space == Place::argument) {
      const auto input = run->input_names.find(block(first.places[0], args, nullptr).data());
      if (input != run->input_names.end())
        return concat("Input '", input->second, "' (in kernel ", kernels_[first.kernel].name, ")");
    }
    return concat(first.nodes, " (kernel ", kernels_[first.kernel].name, ")");
  }

  void warn_once(const std::string& place, bool saturates) {
    if (!pool_->has_warned.exchange(true)) warn_of_overflow(place, saturates);
  }

  std::string description_;
  std::vector<uint64_t> weight_ids_;
  std::vector<std::shared_ptr<const Weight>> weights_;

  std::mutex preparing_;
  std::optional<Soc> soc_;  // set last by `prepare`
  WeightPool* pool_ = nullptr;
  std::vector<Kernel> kernels_;
  std::map<std::string, Region> regions_;
  int64_t arena_bytes_ = 0;  // the regions run one after another, and share an arena
  Spares<Arena> arenas_;
};

}  // namespace

TVM_FFI_STATIC_INIT_BLOCK() {
  Regions::register_loader();
  ffi::reflection::GlobalDef()
      .def("ascend.launch_count", [] { return launch_count.load(); })
      .def("ascend.poison_mode", poison_mode)
      .def("ascend.regions_module", [](const std::string& description, const ffi::Module& pool,
                                       const ffi::Array<ffi::Tensor>& weights) {
        return ffi::Module(ffi::make_object<Regions>(description, pool, weights));
      });
}

}  // namespace ascend::module
