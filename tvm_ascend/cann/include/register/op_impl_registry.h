// Passes include it for the types that it brings. IMPL_OP and its kin are absent.
#pragma once

#include "graph/operator_reg.h"
