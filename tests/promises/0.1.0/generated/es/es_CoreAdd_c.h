/* Written by `tvm-ascend es generate`; do not edit. */
#pragma once

#include <math.h>

#include "es_funcs.h"

static inline EsCTensorHolder* EsCoreAdd(EsCTensorHolder* x, EsCTensorHolder* y, float scale) {
  EsCTensorHolder* es_result;
  EsCCall* es_call = EsCallBegin("custom.CoreAdd", NULL);
  EsCallInput(es_call, "x", false);
  EsCallHolder(es_call, x);
  EsCallInput(es_call, "y", false);
  EsCallHolder(es_call, y);
  EsCallAttr(es_call, "scale", scale == 1.0f);
  EsCallFloat(es_call, scale);
  es_result = EsCallOutput(es_call);
  EsCallEnd(es_call);
  return es_result;
}
