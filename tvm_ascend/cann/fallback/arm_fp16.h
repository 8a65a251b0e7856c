// The AI CPU is an Arm core, so kernels use Arm's float16_t. Other hosts get the type alone.
#pragma once

#if defined(__aarch64__)
#include_next <arm_fp16.h>
#else
typedef _Float16 float16_t;
#endif
