// The single-operator API is left out of the build.
#include "opdev/op_executor.h"
