// The statuses, at the vendor's path.
#pragma once

#include "graph/types.h"
