"""Prints tile programs as C++ for Huawei's PTO tile library."""

from tvm_ascend.emit.pto.folder import require_pto_target, write_folder
from tvm_ascend.emit.pto.printer import print_kernel

__all__ = ["print_kernel", "require_pto_target", "write_folder"]
