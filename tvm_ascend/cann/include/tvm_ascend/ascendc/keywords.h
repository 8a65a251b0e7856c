// The vendor compiler's keywords and built-in names, and what a kernel may ask about its launch.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "tvm_ascend/ascendc/recorder.h"

#define __aicore__
#define __global__
#define __vector__
#define __cube__
#define __mix__(cubes, vectors)
#define __schedmode__(mode)
#define __host_aicore__
#define __gm__
#define __ubuf__
#define __kfc_workspace__
#define __BLOCK_LOCAL__
#define GM_ADDR uint8_t*
#define likely(condition) (condition)
#define unlikely(condition) (condition)

#define g_coreType ::tvm_ascend::kernel::CoreType()
#define ASCEND_IS_AIV (g_coreType == ::AscendC::AIV)
#define ASCEND_IS_AIC (g_coreType == ::AscendC::AIC)
#define ASCEND_IS_NOT_AIV (g_coreType != ::AscendC::AIV)
#define ASCEND_IS_NOT_AIC (g_coreType != ::AscendC::AIC)

// The last parameter of every call, and the first statement of its body.
#define TVM_ASCEND_SITE ::tvm_ascend::kernel::Site site = ::tvm_ascend::kernel::Site::Here()
#define TVM_ASCEND_CALL const ::tvm_ascend::kernel::Call call(site, __func__)

enum KernelMetaType : uint8_t {
  KERNEL_TYPE_AIV_ONLY,
  KERNEL_TYPE_AIC_ONLY,
  KERNEL_TYPE_MIX_AIV_1_0,
  KERNEL_TYPE_MIX_AIC_1_0,
  KERNEL_TYPE_MIX_AIC_1_1,
  KERNEL_TYPE_MIX_AIC_1_2,
  KERNEL_TYPE_AICORE,
};

#define KERNEL_TASK_TYPE_DEFAULT(type) ::tvm_ascend::kernel::KernelTaskType(type, false)
#define KERNEL_TASK_TYPE(key, type)                                                              \
  (::tvm_ascend::kernel::TilingKey() == (key) ? ::tvm_ascend::kernel::KernelTaskType(type, true) \
                                              : void())

namespace AscendC {

namespace kernel_ = ::tvm_ascend::kernel;

constexpr int32_t MIX = 0, AIC = 1, AIV = 2;
constexpr uint16_t ONE_BLK_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256, BLOCK_CUBE = 16;
constexpr uint8_t DEFAULT_BLK_NUM = 8, DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8;
constexpr int32_t DEFAULT_BLOCK_SIZE = 256, DEFAULT_C0_SIZE = 32, MAX_REPEAT_TIMES = 255;
constexpr uint32_t TOTAL_UB_SIZE = (__NPU_ARCH__ == 2201   ? 192
                                    : __NPU_ARCH__ == 3002 ? 248
                                                           : 256) *
                                   1024;
constexpr int32_t TOTAL_VEC_LOCAL_SIZE = (__NPU_ARCH__ >= 2201 ? 184 : 248) * 1024;
constexpr int32_t K_MAX_DIM = 8, K_MAX_SHAPE_DIM = 8;

inline int64_t GetBlockIdx() { return kernel_::BlockIndex(); }
inline int64_t GetBlockNum() { return kernel_::BlockCount(); }
inline int64_t GetSubBlockIdx() { return kernel_::SubBlockIndex(); }
inline int64_t GetSubBlockNum() { return kernel_::SubBlockCount(); }
inline int64_t GetTaskRatio() { return kernel_::SubBlockCount(); }
inline int64_t GetTaskRation() { return kernel_::SubBlockCount(); }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

// Here the library's part of the workspace is a tensor of its own, so only the user's is left.
inline uint8_t* GetUserWorkspace(uint8_t*) { return kernel_::Workspace(); }
inline void SetSysWorkspace(uint8_t*) {}
inline void SetSysWorkSpace(uint8_t*) {}

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b == 0 ? 0 : (a + b - 1) / b; }
template <class T, class U>
constexpr T Ceil(T a, U b) {
  return b == 0 ? 0 : (a + b - 1) / b;
}

template <class T, class U>
using IsSameType = std::is_same<T, U>;
template <bool kCondition, class T, class U>
using Conditional = std::conditional<kCondition, T, U>;
template <class T, class... Others>
constexpr bool SupportType() {
  return (std::is_same_v<T, Others> || ...);
}

namespace Std {
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::is_same,
    std::is_same_v;
}

}  // namespace AscendC

// The compiler's own variables. They are no macros, since kernels use these names too.
inline int64_t block_idx, block_num;
inline int64_t get_block_idx() { return block_idx; }
inline int64_t get_block_num() { return block_num; }

inline uint8_t* GetSysWorkSpacePtr() { return tvm_ascend::kernel::Workspace(); }

namespace AscendC {
using ::GetSysWorkSpacePtr;
}

namespace tvm_ascend::kernel {

inline void RunBlock(uint8_t** arguments) {
  block_idx = BlockIndex() / SubBlockCount();
  block_num = BlockCount();
  Run(arguments);
}

inline int CoreType() {
  const Cores core = ThisCore();
  return core == Cores::coupled ? AscendC::MIX : core == Cores::cube ? AscendC::AIC : AscendC::AIV;
}

inline void KernelTaskType(KernelMetaType type, bool is_for_this_key, TVM_ASCEND_SITE) {
  const Call call(site, "KERNEL_TASK_TYPE");
  if (type == KERNEL_TYPE_MIX_AIC_1_1) Fault("KERNEL_TYPE_MIX_AIC_1_1 is not supported");
  if (type == KERNEL_TYPE_AICORE) return;
  const bool is_cube = type == KERNEL_TYPE_AIC_ONLY || type == KERNEL_TYPE_MIX_AIC_1_0;
  DeclareCores(type == KERNEL_TYPE_MIX_AIC_1_2 ? Cores::mix
               : is_cube                       ? Cores::cube
                                               : Cores::vector,
               is_for_this_key);
}

}  // namespace tvm_ascend::kernel
