// What a tiling function may ask about the chip.
#pragma once

#include "tvm_ascend/op_host/chip.h"

enum class NpuArch : uint32_t {
  DAV_1001 = 1001,
  DAV_1002 = 1002,
  DAV_2002 = 2002,
  DAV_2201 = 2201,
  DAV_3002 = 3002,
  DAV_3510 = 3510,
  DAV_RESV = 0xFFFF
};

namespace platform_ascendc {

enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED };

// As with the vendor, a chip of the 910_93 series reports ASCEND910B.
enum class SocVersion {
  ASCEND910 = 0,
  ASCEND910B = 1,
  ASCEND310P = 2,
  ASCEND310B = 3,
  ASCEND950 = 4,
  ASCEND910_95 = 4,
  ASCEND310 = 9,
  ASCEND610 = 10,
  ASCEND910_93 = 12,
  KIRINX90 = 20,
  KIRIN9030 = 21,
  RESERVED_VERSION = 99999
};

enum class ReservedSize { RESERVED_SIZE_8K, RESERVED_SIZE_16K, RESERVED_SIZE_32K };

class PlatformAscendC {
 public:
  explicit PlatformAscendC(const fe::PlatFormInfos* chip) : chip_(chip) {}

  SocVersion GetSocVersion() const { return static_cast<SocVersion>(chip_->version); }
  NpuArch GetCurNpuArch() const { return static_cast<NpuArch>(chip_->architecture); }

  uint32_t GetCoreNum() const { return chip_->GetCoreNum(); }
  uint32_t GetCoreNumAic() const { return static_cast<uint32_t>(chip_->cube_cores); }
  uint32_t GetCoreNumAiv() const { return static_cast<uint32_t>(chip_->vector_cores); }
  // The 310P's further vector cores are not simulated.
  uint32_t GetCoreNumVector() const { return 0; }

  // The blocks of a kernel that uses both kinds of core, for so many pieces of vector work.
  // It is 0 if the cube cores are too few.
  uint32_t CalcTschNumBlocks(uint32_t pieces, uint32_t cube_cores, uint32_t vector_cores) const {
    const uint32_t per_block = cube_cores == 0 ? 0 : vector_cores / cube_cores;
    if (per_block == 0) return pieces;
    const uint32_t blocks = (pieces + per_block - 1) / per_block;
    return per_block == 2 && blocks > cube_cores ? 0 : blocks;
  }
  uint32_t CalcTschBlockDim(uint32_t pieces, uint32_t cube_cores, uint32_t vector_cores) const {
    return CalcTschNumBlocks(pieces, cube_cores, vector_cores);
  }

  void GetCoreMemSize(CoreMemType memory, uint64_t& bytes) const {
    bytes = memory < CoreMemType::RESERVED ? chip_->bytes[static_cast<int>(memory)] : 0;
    // The 910B keeps 256 bytes of each for the messages between its two kinds of core.
    const bool has_messages = memory == CoreMemType::UB || memory == CoreMemType::L1;
    if (has_messages && GetSocVersion() == SocVersion::ASCEND910B) bytes -= 256;
    if (memory == CoreMemType::UB) bytes -= reserved_bytes_;
  }
  void ReserveLocalMemory(ReservedSize size) { reserved_bytes_ = 8192 << static_cast<int>(size); }

  uint32_t GetLibApiWorkSpaceSize() const {
    return static_cast<uint32_t>(chip_->system_workspace_bytes);
  }

 private:
  const fe::PlatFormInfos* chip_;
  uint64_t reserved_bytes_ = 0;
};

class PlatformAscendCManager {
 public:
  // The chip that is compiled for, whatever name is given. It is null if there is none.
  static PlatformAscendC* GetInstance(const char* = nullptr) {
    static PlatformAscendC platform(&tvm_ascend::op_host::Chip());
    return platform.GetCoreNum() == 0 ? nullptr : &platform;
  }
};

}  // namespace platform_ascendc
