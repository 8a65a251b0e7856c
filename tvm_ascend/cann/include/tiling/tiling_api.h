// The tiling of the vendor's high-level APIs. Of those, only Matmul is here.
#pragma once

#include "tiling/matmul/matmul_tiling.h"
#include "tiling/platform/platform_ascendc.h"
