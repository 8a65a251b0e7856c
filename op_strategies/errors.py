"""The earlier path of `op_strategies.base.errors`."""

from op_strategies.base.errors import AscendError, CapacityError, InternalError, KernelError

__all__ = ["AscendError", "CapacityError", "InternalError", "KernelError"]
