"""`tvm.runtime.container`: the values of Relay's virtual machine."""

from collections.abc import Iterable
from typing import Any

from tvm.runtime import ShapeTuple

__all__ = ["ADT", "ShapeTuple", "String", "tuple_object"]

String = str


class ADT(list[Any]):
    """A tuple of results. Its `tag` is 0."""

    def __init__(self, tag: int, fields: Iterable[Any]) -> None:
        super().__init__(fields)
        self.tag = tag


def tuple_object(fields: Iterable[Any] | None = None) -> ADT:
    return ADT(0, fields or ())
