"""The earlier path of `op_strategies.kernels.cube`."""

from op_strategies.kernels.cube import CubeEpilogue as Drain
from op_strategies.kernels.cube import Matrix, Staged, accumulate, load

__all__ = ["Drain", "Matrix", "Staged", "accumulate", "load"]
