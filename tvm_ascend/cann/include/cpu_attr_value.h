// aicpu::AttrValue, at the vendor's path.
#pragma once

#include "cpu_context.h"
