"""Failures, as code written for CANN expects them."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

from op_strategies.base.errors import AscendError, InternalError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Class = TypeVar("_Class", bound=type)


class GeError(AscendError, RuntimeError):
    """A call was refused."""


def refusing(function: _Function) -> _Function:
    """Our refusals become `GeError`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (InternalError, GeError):
            raise
        except AscendError as error:
            raise GeError(str(error)) from error

    return cast(_Function, call)


def lacking(owner: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` that says whose interface this is."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"tvm-ascend's stand-in for {owner} has no {name!r}.")

    return refuse


def stand_in(cls: _Class) -> _Class:
    """Decorates a class of the vendor's: its methods are `refusing`, and the others `lacking`."""
    for name, member in list(vars(cls).items()):
        if callable(member) and not isinstance(member, staticmethod):
            setattr(cls, name, refusing(member))
    cls.__getattr__ = staticmethod(lacking(cls.__name__))  # type: ignore[attr-defined]
    return cls
