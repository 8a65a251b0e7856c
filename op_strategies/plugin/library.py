"""A plugin's shared library. `tvm_ascend/plugin.h` is the other end."""

import ctypes
import itertools
import re
import struct
import tempfile
from ctypes import c_char_p, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.plugin.messages import decode, encode

HEADER_VERSION = 2
_MARK = re.compile(rb"tvm-ascend plugin, header version (\d{1,9});")

_Receive = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_size_t)
_Call = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, _Receive, c_void_p)


def header_versions(image: bytes) -> set[int]:
    """Those that a library was built with: none, if it is not one of our plugins."""
    return set(map(int, _MARK.findall(image)))


class Session:
    """Serves one run of a plugin's function, which calls the public methods by name."""

    def __init__(self) -> None:
        self._fault: BaseException | None = None

    def _answer(self, method: str, arguments: list[Any]) -> Any:
        return getattr(self, method)(*arguments)


_SESSIONS: dict[int, Session] = {}
_session_ids = itertools.count(1)


def _received(address: int, size: int) -> Any:
    return decode((ctypes.c_char * size).from_address(address).raw)


@_Call
def _serve(request: int, size: int, receive: Any, receiver: int) -> None:
    """Without a reply the plugin throws, and so comes back to `Library.run`."""
    session = None
    try:
        session_id, method, *arguments = _received(request, size)
        if (session := _SESSIONS.get(session_id)) is None:
            raise AscendError("The object belongs to a pass or kernel that has returned.")
        reply = encode((True, session._answer(method, arguments)))
    except AscendError as error:
        reply = encode((False, str(error)))
    except BaseException as error:
        if session is not None:
            session._fault = error
        return
    receive(receiver, reply, len(reply))


class Library:
    """Its bytes are checked first, as loading a library runs its code."""

    def __init__(self, path: Path) -> None:
        self.path, image = path, path.read_bytes()
        _check(image)
        try:
            self._entry = _open(path, image).tvm_ascend_plugin
        except (OSError, AttributeError) as error:
            raise AscendError(f"{str(error).partition(': ')[2] or error}.") from None
        self._entry.argtypes = [_Call, c_char_p, _Receive, c_void_p]
        # For each of its functions: "pass" or "kernel", the name, and the settings.
        self.exports: tuple[tuple[Any, ...], ...] = self._request(None)

    def run(self, export: int, session: Session, argument: Any) -> int:
        """The status that the function returns. The interpreter's lock is free meanwhile."""
        _SESSIONS[session_id := next(_session_ids)] = session
        try:
            return int(self._request((export, session_id, argument)))
        finally:
            del _SESSIONS[session_id]
            if session._fault is not None:
                raise session._fault from None

    def _request(self, request: Any) -> Any:
        replies = []
        receive = _Receive(lambda _, address, size: replies.append(_received(address, size)))
        self._entry(_serve, encode(request), receive, None)
        if not replies:  # ctypes drops what a callback raises, and nothing else can raise there
            raise KeyboardInterrupt
        succeeded, value = replies[0]
        if not succeeded:
            raise AscendError(f"the plugin {str(self.path)!r} threw an exception: {value}")
        return value


def _check(image: bytes) -> None:
    if not (versions := header_versions(image)):
        raise AscendError("it was not built against tvm-ascend's headers for passes or kernels.")
    if max(versions) > HEADER_VERSION:
        raise AscendError(
            f"it was built for header version {max(versions)}, and this tvm-ascend has version "
            f"{HEADER_VERSION}. Build it again with `tvm-ascend --cflags`."
        )
    # Loading a library that is cut short kills the process. ELF's table of sections comes last.
    if image.startswith(b"\x7fELF\x02"):
        start, entry_size, entries = struct.unpack_from("=Q10xHH", image.ljust(64), 40)
        if start + entry_size * entries > len(image):
            raise AscendError("the file is cut short.")


_OPENED_IN_PLACE: set[Path] = set()


def _open(path: Path, image: bytes) -> ctypes.CDLL:
    """A copy, because the system's loader answers a path that it has open with the old code, and
    because writing over an open library crashes the process.
    """
    if b"$ORIGIN" in image:  # it looks for other libraries beside itself
        if (path := path.resolve()) in _OPENED_IN_PLACE:
            raise AscendError("it has changed since it was loaded. Start a new process.")
        library = ctypes.CDLL(str(path))
        _OPENED_IN_PLACE.add(path)
        return library
    with tempfile.TemporaryDirectory(prefix="tvm-ascend-") as folder:
        (copy := Path(folder, path.name)).write_bytes(image)
        return ctypes.CDLL(str(copy))
