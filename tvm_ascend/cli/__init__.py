"""The command `tvm-ascend`. Each of its commands is one file, listed in `COMMANDS`."""

import contextlib
import importlib.metadata
import io
import os
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import typer

from op_strategies.base import file_use
from op_strategies.base.errors import AscendError, InternalError, OverflowWarning, internal_error
from tvm_ascend import hooks
from tvm_ascend.cli import (
    atc,
    check,
    compare,
    compile,
    dump_parser,
    env,
    es,
    op,
    profile,
    quantize,
    run,
    tune,
)
from tvm_ascend.cli.options import ModelOptions, expand_option_groups, flag, spread_lists
from tvm_ascend.cli.terminal import remark

COMMANDS: dict[str, Callable[..., None]] = {
    "run": run.command,
    "compile": compile.command,
    "check": check.command,
    "compare": compare.command,
    "profile": profile.command,
    "tune": tune.command,
    "quantize": quantize.command,
    "env": env.command,
}
# Commands that have commands of their own. The module's docstring is the help.
GROUPS = {"op": op, "es": es, "dump-parser": dump_parser}

BAD_INPUT, INTERNAL_ERROR = 2, 70


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tvm-ascend {importlib.metadata.version('tvm-ascend')}")
        raise typer.Exit


def _top(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
    cflags: bool = flag("--cflags", "Show the compiler's flags for C and C++ code."),
    ldflags: bool = flag("--ldflags", "Show the linker's flags."),
    cann: bool = flag("--cann", "With these two: for code in the vendor's dialect."),
    cmakedir: bool = flag("--cmakedir", "Show the folder of the CMake package."),
) -> None:
    """Compile models for a simulated Huawei Ascend NPU. Every latency is an estimate."""
    if cflags or ldflags or cmakedir:
        from tvm_ascend.cann import flags, home

        words = (home.cflags() if cann else flags.cflags()) if cflags else []
        words += (home.ldflags() if cann else flags.ldflags()) if ldflags else []
        print(flags.CMAKE_FOLDER if cmakedir else shlex.join(words))
        raise typer.Exit
    if cann:
        raise AscendError("--cann goes with --cflags or --ldflags.")


def _spelled(arguments: Sequence[str]) -> list[str]:
    """The line as typer reads it. `tvm-ascend atc …` compiles, as ATC would."""
    command = "compile" if list(arguments[:1]) == ["atc"] else next(iter(arguments), "")
    if command not in COMMANDS or ModelOptions not in COMMANDS[command].__annotations__.values():
        return list(arguments)
    words, notes = atc.translate(command, spread_lists(arguments[1:]))
    for note in notes:
        remark(f"Note: {note}")
    return [command, *words]


@contextlib.contextmanager
def _cleaning_up_when_terminated() -> Iterator[None]:
    """SIGTERM, as from `timeout` or a job scheduler, removes drafts as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier or signal.SIG_DFL)


@contextlib.contextmanager
def _remarking_on_warnings() -> Iterator[None]:
    """Each as a plain line. An overflow is told once, though each server of a job warns of it."""
    show, first = warnings.showwarning, threading.Lock()

    def show_plainly(message: Warning | str, category: type[Warning], *where: Any) -> None:
        if category not in (OverflowWarning, UserWarning):
            show(message, category, *where)
        elif category is UserWarning or first.acquire(blocking=False):
            remark(f"Warning: {message}")

    with warnings.catch_warnings(action="always", category=OverflowWarning):
        warnings.showwarning = show_plainly  # type: ignore[assignment]
        yield


def main(arguments: Sequence[str] | None = None) -> None:
    """Always ends in `SystemExit`."""
    hooks.install()  # `import tvm` has done so, unless it was told not to
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be beyond the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    app = typer.Typer(
        callback=_top,
        invoke_without_command=True,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, command in COMMANDS.items():
        app.command(name)(expand_option_groups(command))
    for name, module in GROUPS.items():
        group = typer.Typer(help=module.__doc__, no_args_is_help=True, rich_markup_mode=None)
        for word, command in module.COMMANDS.items():
            group.command(word)(expand_option_groups(command))
        app.add_typer(group, name=name)
    try:
        with _cleaning_up_when_terminated(), _remarking_on_warnings(), file_use.tracking():
            app(_spelled(sys.argv[1:] if arguments is None else arguments), prog_name="tvm-ascend")
    except Exception as error:
        if os.environ.get("TVM_BACKTRACE") == "1":
            raise
        is_ours = isinstance(error, InternalError)
        if not is_ours and isinstance(error, AscendError | OSError | MemoryError):
            remark(f"Error: {str(error) or 'The host has too little memory.'}")
            sys.exit(BAD_INPUT)
        remark(
            f"Error: {internal_error('Internal error', error)} Set TVM_BACKTRACE=1 to see where."
        )
        sys.exit(INTERNAL_ERROR)
