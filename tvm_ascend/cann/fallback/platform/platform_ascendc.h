// Another name of the platform's header. A project's own wins.
#pragma once

#include "tiling/platform/platform_ascendc.h"
