/* Written by `tvm-ascend es generate`; do not edit. */
#pragma once

#include "es_CoreAdd.h"
