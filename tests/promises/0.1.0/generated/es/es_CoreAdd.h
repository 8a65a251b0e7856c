/* Written by `tvm-ascend es generate`; do not edit. */
#pragma once

#include <cmath>

#include "es_graph_builder.h"

namespace ge {
namespace es {

inline EsTensorHolder CoreAdd(const EsTensorLike& x, const EsTensorLike& y, float scale = 1.0f) {
  EsCall es_call("custom.CoreAdd");
  es_call.Input("x", x, false);
  es_call.Input("y", y, false);
  es_call.Attr("scale", scale, scale == 1.0f);
  return es_call.Output();
}

}  // namespace es
}  // namespace ge
