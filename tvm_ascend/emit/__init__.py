"""The ways out: a model as ONNX, and its kernels as source for the vendor's tools."""
