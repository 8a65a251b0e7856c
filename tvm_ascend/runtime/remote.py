"""An RPC server's side of a long call. It runs in a thread, so that the server can still answer."""

import threading
from collections.abc import Callable
from typing import Any

import tvm

from op_strategies.base.errors import AscendError, InternalError

RUNNING, DONE = "running", "done"
# The first word of the state of a call that failed. RPC itself keeps only an error's text.
FAILURES: dict[str, type[Exception]] = {
    "internal": InternalError,
    "refused": AscendError,
    "failed": RuntimeError,
}


def start(module: tvm.runtime.Module | None, name: str, *arguments: Any) -> Callable[..., Any]:
    """Call a function of `module`, or a global one, and return `ask`.

    `ask(seconds)` gives the state of the call within that time, and `ask()` its result.
    """
    function = tvm.get_global_func(name) if module is None else module[name]
    state, result = RUNNING, None

    def call() -> None:
        nonlocal state, result
        try:
            result = function(*arguments)
            state = DONE
        except Exception as error:
            word = next((w for w, kind in FAILURES.items() if isinstance(error, kind)), "failed")
            state = f"{word} {error}"

    def ask(seconds: float | None = None) -> Any:
        if seconds is None:
            return result
        thread.join(seconds)
        return state

    thread = threading.Thread(target=call, daemon=True)  # it ends with the session's process
    thread.start()
    return ask
