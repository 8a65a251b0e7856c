"""A session with an RPC server that ends when the server falls silent, however long its work is.

TVM's client has no time-out, and keeps its socket to itself. So its bytes pass through a proxy that
has one, and during a long call the server is asked again and again how that is going. The proxy is
a process: the client frees remote objects while it holds Python's global lock.
"""

import socket
import subprocess
import sys
import threading
from typing import Any

from tvm import rpc

from tvm_ascend.runtime import remote
from tvm_ascend.tools.dataset import rpc_proxy

Address = tuple[str, int]

_CLOSING_SECONDS = 1


class Link:
    """`patience` is the longest silence, in seconds. Setting `stop` abandons a long call."""

    def __init__(self, address: Address, patience: float, stop: threading.Event) -> None:
        self._beat, self._stop = min(1, patience / rpc_proxy.BEATS), stop
        with socket.create_server(("127.0.0.1", 0)) as door:
            self._door = door.getsockname()
            arguments = map(str, (door.fileno(), *address, patience))
            self._proxy = subprocess.Popen(
                [sys.executable, "-I", "-S", rpc_proxy.__file__, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[door.fileno()],
                start_new_session=True,  # Ctrl-C is for us, who then end the session in good order
            )

    def open(self, key: str) -> rpc.RPCSession:
        return rpc.connect(*self._door, key)

    def call(self, session: rpc.RPCSession, module: Any, name: str, *arguments: Any) -> Any:
        """Call a function of the remote `module`, or a global one. An AscendError stays one."""
        try:
            start = session.get_function("ascend.rpc.start")
        except AttributeError:
            raise RuntimeError("The server has no tvm-ascend, or an older one.") from None
        ask = start(module, name, *arguments)
        while (state := str(ask(self._beat))) == remote.RUNNING:
            if self._stop.is_set():
                raise ConnectionAbortedError("The job has ended.")
        if state == remote.DONE:
            return ask()
        word, _, message = state.partition(" ")
        raise remote.FAILURES[word](message)

    def close(self) -> None:
        try:
            self._proxy.wait(_CLOSING_SECONDS)  # it ends with the last of the session's objects
        except subprocess.TimeoutExpired:
            self.cut()

    def cut(self) -> None:
        """Any thread may call this. What waits for the server then raises."""
        self._proxy.kill()
        self._proxy.wait()

    @property
    def fell_silent(self) -> bool:
        """Known once the link is closed."""
        return self._proxy.returncode == rpc_proxy.SILENT
