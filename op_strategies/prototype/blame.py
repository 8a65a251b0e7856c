"""Errors that say which field of a prototype, or which line of a user's function, is at fault."""

import contextlib
import os
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from op_strategies.base.errors import AscendError, reworded

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PLUGIN = os.path.join(os.path.dirname(_PACKAGE[:-1]), "tvm_ascend", "")
_IN_USERS_CODE = ContextVar("in_users_code", default=False)


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except AscendError as error:
        raise reworded(error, f"{place}: {error}") from None


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE) or file == contextlib.__file__


def _is_users(file: str) -> bool:
    return not (is_ours(file) or file.startswith(_PLUGIN))


def describe_exception(error: BaseException) -> str:
    """With the last line that it passed in the first file that is not ours."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if _is_users(f.filename)]
    text = str(error) if isinstance(error, AscendError) else f"{type(error).__name__}: {error}"
    if not frames:
        return text
    last = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    gist, newline, details = text.partition("\n")
    return f"{gist} ({os.path.basename(last.filename)}:{last.lineno}){newline}{details}"


@contextlib.contextmanager
def users_code(what: str) -> Iterator[None]:
    """An error of ours keeps its class: a `CapacityError` still leads to the next tiling."""
    token = _IN_USERS_CODE.set(True)
    try:
        yield
    except Exception as error:
        raise reworded(error, f"{what} failed: {describe_exception(error)}") from error
    finally:
        _IN_USERS_CODE.reset(token)


def reason_in(verdict: Any, otherwise: str) -> str | None:
    """A user's check passes with None or True, and fails with False or a reason."""
    if isinstance(verdict, str):
        return verdict or None
    return None if verdict is None or verdict else otherwise


def in_users_code() -> bool:
    return _IN_USERS_CODE.get()
