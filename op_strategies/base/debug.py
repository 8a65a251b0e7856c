"""TVM_ASCEND_DEBUG: what the compiler does, on standard error."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

from op_strategies.base.errors import AscendError

TIMES, GRAPHS, KERNELS = 1, 2, 3


def level(variable: str = "TVM_ASCEND_DEBUG") -> int:
    """Of an environment variable that takes 1, 2 or 3. Unset, it is 0."""
    given = os.environ.get(variable, "").strip() or "0"
    if given not in ("0", "1", "2", "3"):
        raise AscendError(f"{variable} is {given!r}. Set it to 1, 2 or 3, or leave it unset.")
    return int(given)


def log(least: int, text: Callable[[], str]) -> None:
    if level() >= least:
        print(text(), file=sys.stderr, flush=True)


@contextlib.contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    log(TIMES, lambda: f"{(time.perf_counter() - start) * 1e3:9.1f} ms  {name}")
