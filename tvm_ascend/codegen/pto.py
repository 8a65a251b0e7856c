"""The earlier path of `tvm_ascend.emit.pto`."""

from tvm_ascend.emit.pto import print_kernel, require_pto_target, write_folder

__all__ = ["print_kernel", "require_pto_target", "write_folder"]
