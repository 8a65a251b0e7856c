// The vendor's name for a part of this header.
#pragma once

#include "tiling/matmul/matmul_tilingdata.h"
