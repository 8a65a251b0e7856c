// AI CPU kernels:
//
//   class LessKernel : public aicpu::CpuKernel { uint32_t Compute(CpuKernelContext&) override; };
//   REGISTER_CPU_KERNEL("Less", LessKernel).BlockDimByIndex(-1);
#pragma once

#include "cpu_context.h"
#include "cust_cpu_utils.h"
#include "tvm_ascend/plugin.h"

namespace aicpu {

// Each block of each launch gets an object of its own.
class CpuKernel {
 public:
  virtual ~CpuKernel() = default;
  virtual uint32_t Compute(CpuKernelContext& context) = 0;
};

// Its settings are those that the vendor keeps in the operator information library.
class KernelRegistrationData {
 public:
  using Factory = std::unique_ptr<CpuKernel> (*)();

  KernelRegistrationData(std::string type, Factory make) : type_(std::move(type)), make_(make) {}

  // Run in blocks, counted by an axis of the first input or, with -1, by its elements.
  KernelRegistrationData& BlockDimByIndex(int32_t axis) {
    axis_ = axis;
    return *this;
  }

  // The bytes for each block's log.
  KernelRegistrationData& WorkspaceSize(int64_t bytes) {
    workspace_size_ = bytes;
    return *this;
  }

 private:
  friend class KernelReceiver;

  std::string type_;
  Factory make_;
  tvm_ascend::Value axis_, workspace_size_;
};

class KernelReceiver {
 public:
  TVM_ASCEND_LOCAL KernelReceiver(const KernelRegistrationData& data) {
    auto run = [make = data.make_](tvm_ascend::Session session, const tvm_ascend::Value& launch) {
      CpuKernelContext context(session, launch);
      return make()->Compute(context);
    };
    tvm_ascend::Exports().push_back(
        {tvm_ascend::List("kernel", data.type_, data.axis_, data.workspace_size_), run});
  }
};

}  // namespace aicpu

#define REGISTER_CPU_KERNEL(type, Kernel)                                                 \
  [[maybe_unused]] static const ::aicpu::KernelReceiver TVM_ASCEND_UNIQUE(cpu_kernel_) =  \
      ::aicpu::KernelRegistrationData(type, []() -> std::unique_ptr<::aicpu::CpuKernel> { \
        return std::make_unique<Kernel>();                                                \
      })
