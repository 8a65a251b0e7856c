"""Shares NumPy's work on weights between the caller and one more thread."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

_Result = TypeVar("_Result")


def start_sharing(jobs: Iterable[Callable[[], _Result]]) -> Callable[[], tuple[_Result, ...]]:
    """Gives a function that helps with the jobs that are left, and returns all their results.

    On a plain thread: an executor takes no work during a fork, or once `main` has ended.
    """
    tasks = [(job, Future[_Result]()) for job in jobs]
    left = iter(tasks)

    def run() -> None:
        for job, result in left:
            try:
                result.set_result(job())
            except Exception as error:
                result.set_exception(error)

    def finish() -> tuple[_Result, ...]:
        run()
        return tuple(result.result() for _, result in tasks)

    threading.Thread(target=run, daemon=True).start()
    return finish
