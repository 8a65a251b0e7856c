// The vendor's name for a part of this header.
#pragma once

#include "register/op_def_registry.h"
