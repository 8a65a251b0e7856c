// One pool of weights for all the regions and shape variants of a model.
#pragma once

#include <tvm/ffi/container/tensor.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "saved_module.h"

namespace ascend::module {

struct Weight {
  uint64_t id;
  std::string_view bytes;
  ffi::Any owner;  // of the bytes: a tensor, or the saved pool
};

// A weight lives as long as a region uses it, so dropping a variant frees what only it needed.
class WeightPool final : public SavedModule<WeightPool> {
 public:
  static constexpr const char* kKind = "ascend.weights";

  WeightPool() = default;
  explicit WeightPool(const ffi::Bytes& saved);

  // The weight with the bytes of `tensor`, which is shared, not copied, if there is none yet.
  std::shared_ptr<const Weight> intern(const ffi::Tensor& tensor);
  std::shared_ptr<const Weight> find(uint64_t id) const;

  ffi::Bytes SaveToBytes() const final;
  ffi::Optional<ffi::Function> GetFunction(const ffi::String&) final { return std::nullopt; }

  // Of an overflow. It lies here as the one thing that all of a model's modules share.
  std::atomic<bool> has_warned = false;

 private:
  mutable std::mutex mutex_;
  uint64_t next_id_ = 0;
  std::map<uint64_t, std::weak_ptr<const Weight>> by_id_;
  std::unordered_multimap<size_t, uint64_t> ids_by_hash_;
  std::vector<std::shared_ptr<const Weight>> loaded_;
};

}  // namespace ascend::module
