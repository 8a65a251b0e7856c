"""What the ONNX standard says of a node, and the graph written in its terms."""
