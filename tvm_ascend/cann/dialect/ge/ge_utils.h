#pragma once

#include "graph/graph.h"

namespace ge {

class GeUtils {
 public:
  // Gives the inputs of a built graph these shapes. It fails on a conflict of types.
  static Status InferShape(const Graph& graph, const std::vector<Shape>& shapes) {
    std::vector<std::vector<int64_t>> sizes;
    for (const Shape& shape : shapes) sizes.push_back(shape.GetDims());
    return graph.Remote().Edit("infer_from", sizes);
  }

  // Whether the AI Core of the chip that is compiled for takes the node.
  static Status CheckNodeSupportOnAicore(const GNode& node, bool& is_supported,
                                         AscendString& reason) {
    const Status status = node.Remote().Read(reason, "why_not_on_ai_core");
    is_supported = status == SUCCESS && reason.GetLength() == 0;
    return status;
  }
};

}  // namespace ge
