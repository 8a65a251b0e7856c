"""Kernels that slide a window over a map: pooling and depthwise convolution."""
