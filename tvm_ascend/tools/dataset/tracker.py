"""A client of TVM's RPC tracker. Unlike TVM's own, it has a time-out, and can be called off."""

import contextlib
import socket
from typing import Any, NamedTuple

from tvm.rpc import base

from tvm_ascend.tools.dataset.rpc_link import Address

_MAGIC = base.RPC_TRACKER_MAGIC.to_bytes(4, "little")


class Servers(NamedTuple):
    addresses: frozenset[Address]
    free: int


class Tracker:
    """One connection. Whatever goes wrong with it is an OSError."""

    def __init__(self, address: Address, timeout: float) -> None:
        self._socket = socket.create_connection(address, timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        try:
            self._socket.sendall(_MAGIC)
            if base.recvall(self._socket, len(_MAGIC)) != _MAGIC:
                raise OSError("something else listens there")
        except BaseException:
            self._socket.close()
            raise

    def servers(self, key: str) -> Servers:
        summary = self._ask(base.TrackerCode.SUMMARY)
        known = (info for info in summary["server_info"] if info.get("key") == f"server:{key}")
        free = summary["queue_info"].get(key, {}).get("free", 0)
        return Servers(frozenset(tuple(info["addr"]) for info in known), free)

    def request(self, key: str) -> tuple[Address, str]:
        """Wait in line for a server, and return its address and the key of one session."""
        self._socket.settimeout(None)
        host, port, session_key = self._ask(base.TrackerCode.REQUEST, key, "", 1)
        return (host, port), session_key

    def close(self) -> None:
        """Another thread may call this, to end a `request`."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _ask(self, *message: Any) -> Any:
        base.sendjson(self._socket, message)
        match base.recvjson(self._socket):
            case [base.TrackerCode.SUCCESS, answer]:
                return answer
        raise OSError("it declined to answer")
