"""Kernels that move data on the vector cores: strided copies and gathers."""
