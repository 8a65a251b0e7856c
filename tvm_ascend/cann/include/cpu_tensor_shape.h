// aicpu::TensorShape, at the vendor's path.
#pragma once

#include "cpu_tensor.h"
