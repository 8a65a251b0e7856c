// The vendor's name for a part of this header.
#pragma once

#include "exe_graph/runtime/tiling_context.h"
