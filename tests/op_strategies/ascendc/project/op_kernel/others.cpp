#include "kernel_operator.h"

extern "C" __global__ __aicore__ void erf(GM_ADDR x, GM_ADDR y, GM_ADDR tiling) {}

extern "C" __global__ __aicore__ void probe(GM_ADDR maybe, GM_ADDR many, GM_ADDR sizes,
                                            GM_ADDR sized, GM_ADDR flat, GM_ADDR workspace,
                                            GM_ADDR tiling) {}
