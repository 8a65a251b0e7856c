// Putting a built graph in the place of some nodes.
#pragma once

#include "ge/fusion/pattern_matcher.h"
#include "register/register_custom_pass.h"

namespace ge::fusion {

class SubgraphRewriter {
 public:
  static Status Replace(const SubgraphBoundary& boundary, const Graph& replacement) {
    return boundary.Remote().Edit("replace", replacement);
  }
  static Status Replace(const SubgraphBoundary& boundary, const Graph& replacement,
                        CustomPassContext&) {
    return Replace(boundary, replacement);
  }
};

class InferShapeUtil {
 public:
  // `place` is a SubgraphBoundary, a MatchResult or a GNode. It fails on a conflict of types.
  template <class Place>
  static Status InferShape(const Graph& replacement, const Place& place) {
    return place.Remote().Edit("infer_shape", replacement);
  }
};

class GraphFuseInspectorUtils {
 public:
  static bool CanFuse(const std::vector<GNode>& nodes, AscendString& reason) {
    const tvm_ascend::Reply reply = tvm_ascend::Host().Call("can_fuse", nodes);
    reason = reply.value.text;
    return reply.ok && reason.GetLength() == 0;
  }

  // The summary of the passes counts every edit by itself.
  static Status ReportFuse(const std::vector<GNode>&, const std::vector<GNode>&,
                           CustomPassContext&) {
    return SUCCESS;
  }
};

}  // namespace ge::fusion
