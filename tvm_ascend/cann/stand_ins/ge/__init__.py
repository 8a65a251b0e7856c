"""tvm-ascend's stand-in for the Python interface of CANN's Graph Engine."""

from tvm_ascend import hooks

from .error import lacking

__getattr__ = lacking(__name__)
hooks.install()
