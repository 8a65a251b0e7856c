"""The earlier path of `tvm_ascend.emit.report`."""

from tvm_ascend.emit.report import embedded_page, page

__all__ = ["embedded_page", "page"]
