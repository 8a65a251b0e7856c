"""A profile made readable: as a page, as a timeline and as advice."""

from tvm_ascend.emit.report.page import embedded_page, page

__all__ = ["embedded_page", "page"]
