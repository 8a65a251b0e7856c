// The tiling of the vendor's high-level APIs. Of those, only Matmul is here.
#pragma once

#include "graph/tensor.h"
#include "tiling/matmul/matmul_tiling.h"
#include "tiling/platform/platform_ascendc.h"
