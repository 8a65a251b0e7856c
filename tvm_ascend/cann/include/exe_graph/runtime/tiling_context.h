// What a tiling function is given, and where it leaves its results.
#pragma once

#include "tvm_ascend/op_host/chip.h"
#include "tvm_ascend/op_host/node.h"

namespace optiling {
class TilingDef;
}

namespace gert {

class TilingData {
 public:
  size_t GetCapacity() const { return bytes_.size(); }
  size_t GetDataSize() const { return size_; }
  void SetDataSize(size_t size) {
    if (size > GetCapacity()) throw std::length_error("tiling data has at most 1 MiB");
    size_ = size;
  }
  void* GetData() { return bytes_.data(); }
  const void* GetData() const { return bytes_.data(); }

  template <class T>
  ge::graphStatus Append(const T* values, size_t count) {
    const size_t start = size_;
    SetDataSize(start + count * sizeof(T));
    std::memcpy(&bytes_[start], values, count * sizeof(T));
    return ge::GRAPH_SUCCESS;
  }
  template <class T>
  ge::graphStatus Append(const T& value) {
    return Append(&value, 1);
  }

 private:
  std::string bytes_ = std::string(1 << 20, '\0');
  size_t size_ = 0;
};

class TilingParseContext : public ExtendedKernelContext {
 public:
  TilingParseContext(tvm_ascend::op_host::Call& call, void* compile_info)
      : ExtendedKernelContext(call), compile_info_(compile_info) {}

  fe::PlatFormInfos* GetPlatformInfo() const { return &tvm_ascend::op_host::Chip(); }
  const char* GetCompiledJson() const { return "{}"; }
  template <class T>
  T* GetCompiledInfo() const {
    return static_cast<T*>(compile_info_);
  }

 private:
  void* compile_info_;
};

class TilingContext : public ExtendedKernelContext {
 public:
  TilingContext(tvm_ascend::op_host::Call& call, const void* compile_info)
      : ExtendedKernelContext(call), compile_info_(compile_info) {}

  TVM_ASCEND_INPUT_GETTERS(const StorageShape*, Shape, ShapeOf)
  TVM_ASCEND_INPUT_GETTERS(const Tensor*, Tensor, )
  const StorageShape* GetOutputShape(size_t index) const {
    return ShapeOf(call_->outputs.At(index));
  }

  fe::PlatFormInfos* GetPlatformInfo() const { return &tvm_ascend::op_host::Chip(); }
  template <class T = void>
  const T* GetCompileInfo() const {
    if (compile_info_ != nullptr) return static_cast<const T*>(compile_info_);
    return tvm_ascend::op_host::Missing("the compile info, and there is no TilingParse");
  }
  int32_t GetDeterministic() const { return 0; }

  uint32_t GetBlockDim() const { return blocks_; }
  ge::graphStatus SetBlockDim(uint32_t blocks) { return Set(blocks_, blocks); }
  uint32_t GetSimdNumBlocks() const { return blocks_; }
  ge::graphStatus SetSimdNumBlocks(uint32_t blocks) { return SetBlockDim(blocks); }
  uint64_t GetTilingKey() const { return key_; }
  ge::graphStatus SetTilingKey(uint64_t key) { return Set(key_, key); }

  // InitValue alone decides what is filled, and a launch always has the chip to itself.
  bool NeedAtomic() const { return needs_atomic_; }
  ge::graphStatus SetNeedAtomic(bool needed) { return Set(needs_atomic_, needed); }
  uint32_t GetScheduleMode() const { return schedule_mode_; }
  ge::graphStatus SetScheduleMode(uint32_t mode) { return Set(schedule_mode_, mode); }

  size_t GetWorkspaceNum() const { return workspace_count_; }
  size_t* GetWorkspaceSizes(size_t count) {
    if (count > workspaces_.size()) return tvm_ascend::op_host::Missing("more than 16 workspaces");
    workspace_count_ = count;
    return workspaces_.data();
  }

  TilingData* GetRawTilingData() { return &data_; }
  // It is inlined because two operators of a project may give different structs one name.
  template <class T>
  [[gnu::always_inline]] T* GetTilingData() {
    static_assert(!std::is_base_of_v<optiling::TilingDef, T>,
                  "GetTilingData takes a plain struct. Call SaveToBuffer for this class.");
    data_.SetDataSize(sizeof(T));
    return static_cast<T*>(data_.GetData());
  }

 private:
  static const StorageShape* ShapeOf(const Tensor* tensor) {
    return tensor ? &tensor->GetShape() : nullptr;
  }
  template <class T>
  static ge::graphStatus Set(T& field, T value) {
    field = value;
    return ge::GRAPH_SUCCESS;
  }

  const void* compile_info_;
  uint32_t blocks_ = 0, schedule_mode_ = 0;
  uint64_t key_ = 0;
  bool needs_atomic_ = false;
  size_t workspace_count_ = 0;
  std::array<size_t, 16> workspaces_{};
  TilingData data_;
};

}  // namespace gert
