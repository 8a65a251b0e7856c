"""Our values against ONNX Runtime's, and what to do where they differ."""
