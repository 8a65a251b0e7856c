"""A model after the graph passes, as an ONNX file."""
