"""Read the dumps of AI CPU kernels."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from op_strategies.base.errors import AscendError
from tvm_ascend.cli.options import flag, option
from tvm_ascend.cli.terminal import say
from tvm_ascend.runtime.dumps import dumping, save_logs


@dataclass(frozen=True)
class DumpOptions:
    enable_dump: bool = flag("--enable-dump", "Dump each launch of a user's AI CPU kernel.")
    exception_dump: bool = flag("--exception-dump", "Dump a user's AI CPU kernel that fails.")
    dump_path: Path | None = option("DIR", "Where dumps go. Default: this folder.")
    dump_mode: str | None = option("input|output|all", "Default: all, which has the logs.")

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
    file: Path = option(
        "FILE", "The dump to read.", "-d", "--dump_file", "--dump-file", default=...
    ),
    output: Path = option("DIR", "Where the logs go.", "-out", "-o", "--output", default=Path()),
) -> None:
    """Write the log of each block as {file}.{index}.log."""
    for path in save_logs(file, output):
        say(str(path))


COMMANDS = {"save_log": save_log}
