"""`relay.testing.temp_op_attr`: an attribute of an operator for the length of a `with` block."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tvm_ascend.relay.op.attributes import attribute
from tvm_ascend.relay.table import get

__all__ = ["TempOpAttr"]

_LOWEST = 1  # a level cannot be read back, and any later registration is to win


@contextlib.contextmanager
def TempOpAttr(op_name: str, attr_key: str, attr_value: Any) -> Iterator[None]:
    op = get(op_name)
    earlier = attribute(op, attr_key)
    op.reset_attr(attr_key)
    op.set_attr(attr_key, attr_value, _LOWEST)
    try:
        yield
    finally:
        op.reset_attr(attr_key)
        if earlier is not None:
            op.set_attr(attr_key, earlier, _LOWEST)
