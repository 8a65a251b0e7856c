"""The vendor's path to `TensorHolder`."""

from .graph_builder import TensorHolder

__all__ = ["TensorHolder"]
