"""Lets a process fork while its other threads compile, run, save or load.

The child has only the thread that forked, so a lock that another one held is never released there.
The locks inside Python, TVM and LLVM are beyond our reach, so a fork waits for the other threads to
finish such work. That may never end, or may itself wait for the fork. So after `PATIENCE_SECONDS`
the fork goes ahead, at a moment when they hold none of Python's locks, and the child renews ours.
"""

import contextlib
import functools
import os
import sys
import threading
import time
import traceback
import weakref
from collections import Counter
from collections.abc import Iterator

PATIENCE_SECONDS = 5.0
_POLL_SECONDS = 0.05
# Before Python 3.12, all instances share the lock of a cached property.
_CACHED_PROPERTY = functools.cached_property.__get__.__code__

_gate = threading.Condition()
_depths: Counter[int] = Counter()  # of each thread that is inside `held_off`
_forking: set[int] = set()
_locks: "weakref.WeakSet[Lock]" = weakref.WeakSet()


@contextlib.contextmanager
def held_off() -> Iterator[None]:
    """Another thread's fork waits for the end of this block. It also serves as a decorator."""
    me = threading.get_ident()
    with _gate:
        _gate.wait_for(lambda: me in _depths or not _forking - {me})
        _depths[me] += 1
    try:
        yield
    finally:
        with _gate:
            _depths[me] -= 1
            if not _depths[me]:
                del _depths[me]
                _gate.notify_all()


class Lock:
    """A reentrant lock that holds forks off, and that no vanished thread holds in a child."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._held: list[contextlib.ExitStack] = []
        _locks.add(self)

    def __enter__(self) -> None:
        with contextlib.ExitStack() as held:
            held.enter_context(held_off())
            held.enter_context(self._lock)
            self._held.append(held.pop_all())

    def __exit__(self, *_: object) -> None:
        self._held.pop().close()

    def _renew(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock, self._held = threading.RLock(), []


def _holds_a_lock_of_python(thread: int) -> bool:
    top = sys._current_frames().get(thread)
    return top is not None and any(
        frame.f_code is _CACHED_PROPERTY or frame.f_code.co_filename.startswith("<frozen importlib")
        for frame, _ in traceback.walk_stack(top)
    )


def _before_fork() -> None:
    me, deadline = threading.get_ident(), time.monotonic() + PATIENCE_SECONDS
    with _gate:
        _forking.add(me)
        while (others := _depths.keys() - _forking) and (
            time.monotonic() < deadline or any(map(_holds_a_lock_of_python, others))
        ):
            _gate.wait(_POLL_SECONDS)


def _in_parent() -> None:
    with _gate:
        _forking.discard(threading.get_ident())
        _gate.notify_all()


def _in_child() -> None:
    global _gate
    _gate = threading.Condition()
    _forking.clear()
    for thread in _depths.keys() - {threading.get_ident()}:
        del _depths[thread]
    for lock in _locks:
        lock._renew()


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
