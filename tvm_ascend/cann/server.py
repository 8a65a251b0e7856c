"""The process that a C++ program in the vendor's dialect starts, to build and run its graphs.

`tvm_ascend/host.h` is the other end. Each message is its length in eight bytes, then a value.
"""

import signal
import socket
import struct
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError, internal_error
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.plugin.messages import decode, encode
from relay_passes.custom import CustomPassContext, Graph, Stage
from relay_passes.custom.cann.cpp_session import CannSession
from relay_passes.custom.cpp_session import Desc, Pairs
from tvm_ascend import hooks
from tvm_ascend.cann import engine
from tvm_ascend.es import cann_file

_LENGTH = struct.Struct("=Q")
_QUESTIONS = (
    "attr",
    "producers",
    "consumers",
    "input_constant",
    "index_of",
    "places",
    "graph_attr",
    "invalidate",
)


class ProgramSession(CannSession):
    _UNBOUND = CannSession._UNBOUND | {"initialize", "finalize", "new_session", "load"}

    def initialize(self, options: Pairs) -> None:
        engine.initialize(dict(options))

    def finalize(self) -> None:
        engine.finalize()

    def new_session(self, options: Pairs) -> int:
        return self._handle(engine.Session(dict(options)))

    def end_session(self, session: engine.Session) -> None:
        del self._objects[self._known.pop(session)]

    def add_graph(self, session: engine.Session, number: int, graph: int, options: Pairs) -> None:
        session.add(number, self._object(graph), dict(options))

    def remove_graph(self, session: engine.Session, number: int) -> None:
        session.remove(number)

    def compile_graph(self, session: engine.Session, number: int) -> None:
        session.compile(number)

    def build_graph(self, session: engine.Session, number: int, inputs: Sequence[Desc]) -> None:
        """Without inputs, it goes by the graph's own descriptions."""
        session.compile(number, list(map(_blank, inputs)))

    def run_graph(self, session: engine.Session, number: int, inputs: Any) -> list[np.ndarray]:
        return session.run(number, inputs)

    def variables(self, session: engine.Session, names: Sequence[str]) -> list[np.ndarray]:
        if missing := [name for name in names if name not in session.variables]:
            raise AscendError(f"The session has no variable {missing[0]!r}.")
        return [session.variables[name] for name in names]

    def save(self, graph: Graph, path: str) -> None:
        cann_file.save(graph, path)

    def load(self, path: str) -> int:
        return self._handle(cann_file.load(path))


def _blank(desc: Desc) -> np.ndarray:
    """An array of that type which takes no memory."""
    dtype, shape = desc
    if not dtype or min(shape, default=0) < 0:
        raise AscendError(f"BuildGraph needs a dtype and fixed sizes, not {dtype}{list(shape)}.")
    return np.broadcast_to(np.zeros((), numpy_dtype(dtype)), shape)


def _reply(session: ProgramSession, method: str, arguments: list[Any]) -> bytes:
    try:
        return encode((True, session._answer(method, arguments)))
    except Exception as error:
        cause = error if isinstance(error, AscendError) else internal_error(method, error)
        if method not in _QUESTIONS or cause is not error:  # programs often drop the status
            print(f"tvm-ascend: error: {cause}", file=sys.stderr)
        return encode((False, str(cause)))


def serve(descriptor: int) -> None:
    hooks.install()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    warnings.formatwarning = lambda message, *_: f"tvm-ascend: warning: {message}\n"
    session = ProgramSession(CustomPassContext("the program", Stage.BEFORE_INFER_SHAPE))
    with socket.socket(fileno=descriptor) as peer, peer.makefile("rb") as requests:
        while len(head := requests.read(_LENGTH.size)) == _LENGTH.size:
            _, method, *arguments = decode(requests.read(*_LENGTH.unpack(head)))
            reply = _reply(session, method, arguments)
            sys.stdout.flush()
            peer.sendall(_LENGTH.pack(len(reply)) + reply)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
