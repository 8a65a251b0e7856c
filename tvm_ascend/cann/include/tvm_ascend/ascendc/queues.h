// TPipe, which deals out a core's buffers, and the queues that pass them from pipe to pipe.
#pragma once

#include "tvm_ascend/ascendc/sync.h"

namespace AscendC {

template <TPosition source, TPosition target, int32_t depth, auto mask = 0>
class TQueBind {
 public:
  template <class T>
  LocalTensor<T> AllocTensor(TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    return LocalTensor<T>::Of(kernel_::AllocSlot(queue_), 0);
  }
  template <class T>
  void AllocTensor(LocalTensor<T>& tensor, TVM_ASCEND_SITE) {
    tensor = AllocTensor<T>(site);
  }

  template <class T>
  void FreeTensor(const LocalTensor<T>& tensor, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    kernel_::FreeSlot(queue_, tensor.place_.buffer);
  }

  template <TPosition from, TPosition to, class T>
  bool EnQue(const LocalTensor<T>& tensor, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    kernel_::Enqueue(queue_, tensor.place_.buffer, kernel_::Describe(from).memory,
                     kernel_::Describe(to).memory);
    return true;
  }
  template <class T>
  bool EnQue(const LocalTensor<T>& tensor, TVM_ASCEND_SITE) {
    return EnQue<source, target>(tensor, site);
  }

  template <class T>
  LocalTensor<T> DeQue(TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    return LocalTensor<T>::Of(kernel_::Dequeue(queue_, kernel_::Place::kNowhere), 0);
  }
  template <TPosition from, TPosition to, class T>
  LocalTensor<T> DeQue(TVM_ASCEND_SITE) {
    return DeQue<T>(site);
  }
  template <class T>
  void DeQue(LocalTensor<T>& tensor, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    kernel_::Dequeue(queue_, tensor.place_.buffer);
  }

  void FreeAllEvent(TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    kernel_::AwaitFreedSlots(queue_);
  }

  int32_t GetTensorCountInQue(TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    return kernel_::CountSlots(queue_, true);
  }
  bool HasIdleBuffer(TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    return kernel_::CountSlots(queue_, false) > 0;
  }
  bool HasTensorInQue(TVM_ASCEND_SITE) { return GetTensorCountInQue(site) > 0; }
  bool VacantInQue(TVM_ASCEND_SITE) { return GetTensorCountInQue(site) < depth; }

  int queue_ = -1;
};

}  // namespace AscendC

namespace tvm_ascend::kernel {

// Where a queue's buffers are filled from, and emptied to.
constexpr AscendC::TPosition EndOf(AscendC::TPosition position, bool is_source) {
  using P = AscendC::TPosition;
  if (position == P::VECOUT || position == P::CO1) return is_source ? position : P::GM;
  if (!is_source || position == P::VECCALC) return position;
  return Describe(position).memory == Memory::UB || Describe(position).memory == Memory::L1 ? P::GM
                                                                                            : P::A1;
}

}  // namespace tvm_ascend::kernel

namespace AscendC {

template <TPosition position, int32_t depth, auto mask = 0>
class TQue
    : public TQueBind<kernel_::EndOf(position, true), kernel_::EndOf(position, false), depth> {};

template <TPosition position = TPosition::VECCALC>
class TBuf {
 public:
  template <class T>
  LocalTensor<T> Get(TVM_ASCEND_SITE) const {
    TVM_ASCEND_CALL;
    if (buffer_ < 0) kernel_::Fault("the TBuf has had no InitBuffer");
    return LocalTensor<T>::Of(buffer_, 0);
  }
  template <class T>
  LocalTensor<T> GetWithOffset(uint32_t size, uint32_t offset, TVM_ASCEND_SITE) const {
    LocalTensor<T> tensor = Get<uint8_t>(site)[offset].template ReinterpretCast<T>();
    tensor.SetSize(size);
    return tensor;
  }
  template <class T>
  LocalTensor<T> Get(uint32_t size, TVM_ASCEND_SITE) const {
    return GetWithOffset<T>(size, 0, site);
  }

  // It has a queue's calls too, which synchronise nothing.
  template <class T>
  LocalTensor<T> AllocTensor(TVM_ASCEND_SITE) const {
    return Get<T>(site);
  }
  template <class T>
  LocalTensor<T> DeQue(TVM_ASCEND_SITE) const {
    return Get<T>(site);
  }
  template <class T>
  void EnQue(const LocalTensor<T>&) const {}
  template <class T>
  void FreeTensor(const LocalTensor<T>&) const {}

  int buffer_ = -1;
};

}  // namespace AscendC

namespace tvm_ascend::kernel {

// Deals out room in the order in which it is asked for.
class Pool {
 public:
  using TPosition = AscendC::TPosition;

  template <TPosition source, TPosition target, int32_t depth, auto mask>
  bool InitBuffer(AscendC::TQueBind<source, target, depth, mask>& queue, uint8_t count,
                  uint32_t bytes, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    queue.queue_ = AddQueue(this, Describe(source).memory, Describe(target).memory, depth);
    constexpr TPosition kHome = Describe(target).memory == Memory::GM ? source : target;
    for (int slot = 0; slot < count; ++slot) AddSlot(queue.queue_, Take(kHome, bytes));
    return true;
  }

  template <TPosition position>
  bool InitBuffer(AscendC::TBuf<position>& buffer, uint32_t bytes, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    buffer.buffer_ = Take(position, bytes);
    return true;
  }

  template <class Part>
  bool InitBufPool(Part& part, uint32_t bytes, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    const int64_t start = start_ + used_[static_cast<int>(Describe(Part::kPosition).memory)];
    Take(Part::kPosition, bytes);
    static_cast<Pool&>(part) = Pool(start, WholeBlocks(bytes));
    return true;
  }
  template <class Part>
  bool InitBufPool(Part& part, uint32_t bytes, const Pool& shared, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    if (bytes > shared.bytes_) Fault("the pool is larger than the one whose room it shares");
    static_cast<Pool&>(part) = Pool(shared.start_, WholeBlocks(bytes));
    return true;
  }

  void Reset(TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    ClosePool(this);
    *this = Pool(start_, bytes_);
  }

 protected:
  explicit Pool(int64_t start = 0, int64_t bytes = INT64_MAX) : start_(start), bytes_(bytes) {}

 private:
  int Take(TPosition position, int64_t bytes) {
    int64_t& used = used_[static_cast<int>(Describe(position).memory)];
    const int buffer = AddBuffer(position, start_ + used, WholeBlocks(bytes));
    if ((used += WholeBlocks(bytes)) > bytes_) Fault("the buffer overflows its TBufPool");
    return buffer;
  }

  int64_t start_, bytes_, used_[8] = {};
};

}  // namespace tvm_ascend::kernel

namespace AscendC {

template <TPosition position, uint32_t buffers = 4>
class TBufPool : public kernel_::Pool {
 public:
  static constexpr TPosition kPosition = position;
  TBufPool() : Pool(0, 0) {}
};

class TPipe : public kernel_::Pool {
 public:
  TPipe(TVM_ASCEND_SITE) : site_(site) { latest_ = this; }
  TPipe(const TPipe&) = delete;
  ~TPipe() {
    if (latest_ == this) Destroy(site_);
  }

  void Init(TVM_ASCEND_SITE) { Reset(site), latest_ = this; }

  void Destroy(TVM_ASCEND_SITE) {
    const kernel_::Call call(site, "TPipe");
    Reset();
    kernel_::Barrier(kernel_::Pipe::ALL);
    latest_ = nullptr;
  }

  TEventID FetchEventID(HardEvent event, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    return kernel_::FreeFlagId(kernel_::SourceOf(event), kernel_::TargetOf(event));
  }
  template <HardEvent event>
  TEventID FetchEventID(TVM_ASCEND_SITE) {
    return FetchEventID(event, site);
  }
  template <HardEvent event>
  TEventID AllocEventID(TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    const TEventID id = FetchEventID(event);
    kernel_::HoldFlagId(kernel_::SourceOf(event), kernel_::TargetOf(event), id, true);
    return id;
  }
  template <HardEvent event>
  void ReleaseEventID(TEventID id, TVM_ASCEND_SITE) {
    TVM_ASCEND_CALL;
    kernel_::HoldFlagId(kernel_::SourceOf(event), kernel_::TargetOf(event), id, false);
  }

  static inline TPipe* latest_ = nullptr;

 private:
  kernel_::Site site_;
};

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr(TVM_ASCEND_SITE) {
  TVM_ASCEND_CALL;
  if (AscendC::TPipe::latest_ == nullptr) tvm_ascend::kernel::Fault("the kernel has no TPipe");
  return AscendC::TPipe::latest_;
}

namespace AscendC {
using ::GetTPipePtr;
}
