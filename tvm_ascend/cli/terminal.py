"""Printing. Results go to standard output, and progress and errors to standard error."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

_WIDTH_WHEN_PIPED = 160


def plain(text: str) -> str:
    """`text` with the control characters spelled out: a name must not drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def say(text: str = "") -> None:
    print(plain(text))


def remark(text: str) -> None:
    print(plain(text), file=sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[str] = ()
) -> None:
    columns = (
        Column(h, justify="right", no_wrap=True) if h in numeric else Column(h, overflow="fold")
        for h in headers
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED).print(table)


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[..., None]]:
    """Gives its `show`. It is on a terminal only, and gone when the work ends."""
    console = Console(stderr=True)
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as progress:
        progress.add_task("", total=None)
        (task,) = progress.tasks

        def show(doing: str, done: int = 0, total: int | None = None) -> None:
            """The bar pulses while the amount of work is unknown."""
            task.total, task.finished_time = total, None
            progress.update(task.id, description=plain(doing), completed=done)

        yield show
