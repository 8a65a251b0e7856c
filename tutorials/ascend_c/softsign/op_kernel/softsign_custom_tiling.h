// What the host side tells the kernel.
#pragma once

#include <cstdint>

struct SoftsignTiling {
  uint64_t size;
  uint32_t tileLength;
  uint8_t buffers;  // in each queue
};
