// The figures of the chip that is compiled for. `platform_figures` in chips.py lists them in this
// order.
#pragma once

#include <cstdint>

namespace fe {

struct PlatFormInfos {
  uint64_t version;  // a platform_ascendc::SocVersion
  uint64_t architecture;
  uint64_t cube_cores, vector_cores;
  uint64_t system_workspace_bytes;
  uint64_t bytes[9];  // by platform_ascendc::CoreMemType

  uint32_t GetCoreNum() const { return static_cast<uint32_t>(vector_cores); }
};

}  // namespace fe

namespace tvm_ascend::op_host {

inline fe::PlatFormInfos& Chip() {
  static fe::PlatFormInfos chip{};
  return chip;
}

}  // namespace tvm_ascend::op_host
