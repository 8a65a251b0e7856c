// One of the vendor's headers for kernels.
#pragma once

#include "kernel_operator.h"
