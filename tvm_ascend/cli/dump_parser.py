"""Read the dumps of AI CPU kernels."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from op_strategies.base.errors import AscendError
from tvm_ascend.cli.terminal import say
from tvm_ascend.runtime.dumps import dumping, save_logs


@dataclass(frozen=True)
class DumpOptions:
    enable_dump: Annotated[
        bool, Option("--enable-dump", help="Dump each launch of a user's AI CPU kernel.")
    ] = False
    exception_dump: Annotated[
        bool, Option("--exception-dump", help="Dump a user's AI CPU kernel that fails.")
    ] = False
    dump_path: Annotated[
        Path | None, Option(metavar="DIR", help="Where dumps go. Default: this folder.")
    ] = None
    dump_mode: Annotated[
        str | None, Option(metavar="input|output|all", help="Default: all, which has the logs.")
    ] = None

    def applied(self, is_remote: bool = False) -> contextlib.AbstractContextManager[None]:
        if not (self.enable_dump or self.exception_dump):
            if self.dump_path or self.dump_mode:
                raise AscendError("Nothing would be dumped: add --enable-dump or --exception-dump.")
            return contextlib.nullcontext()
        if is_remote:
            raise AscendError("Dumps are written only on this machine: leave out --tracker.")
        return dumping(
            self.dump_path or Path(),
            enable_dump=self.enable_dump,
            dump_mode=self.dump_mode or "all",
            exception_dump=self.exception_dump,
        )


def save_log(
    dump_file: Annotated[
        Path, Option("-d", "--dump_file", "--dump-file", metavar="FILE", help="The dump to read.")
    ],
    output: Annotated[
        Path, Option("-out", "-o", "--output", metavar="DIR", help="Where the logs go.")
    ] = Path(),
) -> None:
    """Write the log of each block as {file}.{index}.log."""
    for path in save_logs(dump_file, output):
        say(str(path))


COMMANDS: dict[str, Callable[..., None]] = {"save_log": save_log}
