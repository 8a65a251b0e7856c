"""Fused attention: the cube and the vector cores work on one kernel, each a step apart."""
