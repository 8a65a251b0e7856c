// The statuses of AI CPU kernels. This folder is searched last, so a project's own header wins.
#pragma once

#include "cpu_types.h"
