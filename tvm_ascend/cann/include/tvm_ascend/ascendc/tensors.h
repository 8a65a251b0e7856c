// Tensors in global memory and in a core's buffers, and the allocators that need no TPipe.
#pragma once

#include "tvm_ascend/ascendc/keywords.h"
#include "tvm_ascend/ascendc/numbers.h"

namespace AscendC {

enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX };
// clang-format off
enum class TPosition : uint8_t {
  GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC, C2PIPE2GM = 14, MAX = 16
};
// clang-format on
using QuePosition = TPosition;
enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };
enum class CacheRwMode { READ = 1, WRITE, RW };

}  // namespace AscendC

namespace tvm_ascend::kernel {

struct Position {
  Memory memory;
  const char* name;
};

constexpr Position Describe(AscendC::TPosition position) {
  constexpr Position kPositions[] = {
      {Memory::GM, "GM"},  {Memory::L1, "A1"},    {Memory::L0A, "A2"},    {Memory::L1, "B1"},
      {Memory::L0B, "B2"}, {Memory::L1, "C1"},    {Memory::BT, "C2"},     {Memory::L0C, "CO1"},
      {Memory::GM, "CO2"}, {Memory::UB, "VECIN"}, {Memory::UB, "VECOUT"}, {Memory::UB, "VECCALC"}};
  if (position == AscendC::TPosition::C2PIPE2GM) return {Memory::FB, "C2PIPE2GM"};
  return kPositions[static_cast<int>(position)];
}

constexpr int64_t WholeBlocks(int64_t bytes) { return (bytes + 31) / 32 * 32; }

inline int AddBuffer(AscendC::TPosition position, int64_t address, int64_t bytes) {
  return AddBuffer(Describe(position).memory, address, bytes, Describe(position).name);
}

// What local and global tensors share.
template <class T>
class Tensor {
 public:
  using PrimType = T;

  auto GetValue(int64_t index, TVM_ASCEND_SITE) const {
    TVM_ASCEND_CALL;
    return ReadValue<T>(place_.Plus(index));
  }
  void SetValue(int64_t index, ScalarFor<T> value, TVM_ASCEND_SITE) const {
    TVM_ASCEND_CALL;
    kernel::SetValue(place_.Plus(index), value);
  }

  Place place_{Place::kNowhere, 0, TypeOf<T>()};
};

}  // namespace tvm_ascend::kernel

namespace AscendC {

template <class T>
using PrimT = T;

template <class T>
class LocalTensor : public kernel_::Tensor<T> {
  static constexpr int64_t kBits = kernel_::BitsOf(kernel_::TypeOf<T>());

 public:
  LocalTensor() = default;
  LocalTensor(TPosition position, uint32_t address, uint32_t size, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    *this = Of(kernel_::AddBuffer(position, address, size * kBits / 8), 0, size * kBits / 8);
  }

  static LocalTensor Of(int buffer, int64_t at, int64_t bytes = -1) {
    LocalTensor tensor;
    tensor.place_.buffer = buffer, tensor.place_.at = at;
    tensor.bytes_ = bytes < 0 ? kernel_::BytesFrom(tensor.place_) : bytes;
    return tensor;
  }

  LocalTensor operator[](uint32_t index) const {
    LocalTensor rest = *this;
    rest.place_ = this->place_.Plus(index);
    rest.bytes_ -= index * kBits / 8;
    return rest;
  }

  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    return LocalTensor<U>::Of(this->place_.buffer, this->place_.at, bytes_);
  }

  uint64_t GetPhyAddr(uint32_t index = 0) const {
    return kernel_::AddressOf(this->place_.Plus(index));
  }
  uint32_t GetSize() const { return bytes_ * 8 / kBits; }
  uint32_t GetLength() const { return bytes_; }
  void SetSize(uint32_t size) { bytes_ = size * kBits / 8; }
  void SetBufferLen(uint32_t bytes) { bytes_ = bytes; }

 private:
  int64_t bytes_ = 0;
};

template <class T>
class GlobalTensor : public kernel_::Tensor<T> {
 public:
  // As on the chip, the size limits nothing. The end of the operator's tensor does.
  void SetGlobalBuffer(const T* buffer, uint64_t size = 0) {
    this->place_.buffer = kernel_::Place::kGlobal;
    this->place_.at = reinterpret_cast<int64_t>(buffer);
    size_ = size;
  }

  GlobalTensor operator[](uint64_t index) const {
    GlobalTensor rest = *this;
    rest.place_ = this->place_.Plus(index);
    rest.size_ = size_ > index ? size_ - index : 0;
    return rest;
  }

  template <class U>
  GlobalTensor<U> ReinterpretCast() const {
    GlobalTensor<U> other;
    other.SetGlobalBuffer(reinterpret_cast<U*>(GetPhyAddr()), size_ * sizeof(T) / sizeof(U));
    return other;
  }

  T* GetPhyAddr(uint64_t index = 0) const {
    return reinterpret_cast<T*>(this->place_.Plus(index).at);
  }
  uint64_t GetSize() const { return size_; }

  template <CacheRwMode = CacheRwMode::RW>
  void SetL2CacheHint(CacheMode mode) {
    this->place_.bypasses_l2 = mode == CacheMode::CACHE_MODE_DISABLE;
  }

 private:
  uint64_t size_ = 0;
};

template <Hardware kHardware = Hardware::UB>
class LocalMemAllocator {
  static constexpr TPosition kUsual[8] = {TPosition::GM, TPosition::VECCALC,  TPosition::A1,
                                          TPosition::A2, TPosition::B2,       TPosition::CO1,
                                          TPosition::C2, TPosition::C2PIPE2GM};
  static constexpr TPosition kPosition = kUsual[static_cast<int>(kHardware)];

 public:
  template <TPosition position, class T>
  LocalTensor<T> Alloc(uint32_t size, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    const LocalTensor<T> tensor(position, next_, size);
    next_ += tensor.GetLength();
    return tensor;
  }
  template <class T>
  LocalTensor<T> Alloc(uint32_t size, TVM_ASCEND_SITE) {
    return Alloc<kPosition, T>(size, site);
  }
  template <TPosition position, class T, uint32_t size>
  LocalTensor<T> Alloc(TVM_ASCEND_SITE) {
    return Alloc<position, T>(size, site);
  }
  template <class T, uint32_t size>
  LocalTensor<T> Alloc(TVM_ASCEND_SITE) {
    return Alloc<kPosition, T>(size, site);
  }

  uint32_t GetCurAddr() const { return next_; }

 private:
  uint32_t next_ = 0;
};

// One tensor of a dynamic input or output.
template <class T>
class TensorDesc {
 public:
  void SetShapeAddr(uint64_t*) {}
  uint64_t GetDim() const { return rank_; }
  uint64_t GetIndex() const { return index_; }
  uint64_t GetShape(uint32_t axis) const { return shape_[axis]; }
  T* GetDataPtr() const { return data_; }
  GlobalTensor<T> GetDataObj() const {
    uint64_t size = 1;
    for (uint64_t axis = 0; axis < rank_; ++axis) size *= shape_[axis];
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(data_, size);
    return tensor;
  }

 private:
  friend class ListTensorDesc;
  uint64_t rank_ = 0, index_ = 0;
  const uint64_t* shape_ = nullptr;
  T* data_ = nullptr;
};

// Its first word is the offset of the addresses. For each tensor follow its rank, with the number
// of tensors in that word's high half, and its sizes.
class ListTensorDesc {
 public:
  explicit ListTensorDesc(const void* list = nullptr) { Init(list); }
  void Init(const void* list) { words_ = static_cast<const uint64_t*>(list); }

  uint32_t GetSize() const { return words_[0] > sizeof(uint64_t) ? words_[1] >> 32 : 0; }

  template <class T>
  T* GetDataPtr(uint32_t index, TVM_ASCEND_SITE) const {
    TVM_ASCEND_CALL;
    if (index >= GetSize()) kernel_::Fault("the list has no tensor of that index");
    return reinterpret_cast<T*>(words_[words_[0] / sizeof(uint64_t) + index]);
  }

  template <class T>
  void GetDesc(TensorDesc<T>& desc, uint32_t index, TVM_ASCEND_SITE) const {
    desc.data_ = GetDataPtr<T>(index, site);
    const uint64_t* head = words_ + 1;
    for (uint32_t before = 0; before < index; ++before) head += 1 + static_cast<uint32_t>(*head);
    desc.rank_ = static_cast<uint32_t>(*head), desc.index_ = index, desc.shape_ = head + 1;
  }

 private:
  const uint64_t* words_;
};

}  // namespace AscendC
