"""Runs users' C++ in a process of its own, so that a crash or an endless loop ends only that."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.plugin.messages import decode, encode

_SECONDS = "TVM_ASCEND_PROJECT_SECONDS"
_USUAL_SECONDS = 20
_MAX_SHOWN = 4000  # bytes of what it printed


def ask(program: Path, request: Any, what: str) -> Any:
    """Its reply. The program reads the request from the file `argv[1]`, and writes `argv[2]`.

    `what` is the subject of an error, such as "The tiling function of AddCustom".
    """
    seconds = _seconds()
    with tempfile.TemporaryDirectory(prefix="tvm-ascend-") as folder:
        asked, reply, log = (Path(folder, name) for name in ("request", "reply", "log"))
        asked.write_bytes(encode(request))
        with log.open("wb") as output:
            process = subprocess.Popen(
                [program, asked, reply], stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.terminate()  # it may still say where it is
            status = None
        finally:
            _end(process)
        with log.open("rb") as printed:
            printed.seek(max(log.stat().st_size - _MAX_SHOWN, 0))
            said = printed.read().decode(errors="backslashreplace").strip()
        if status == 0 and reply.is_file():
            sys.stderr.write(said and f"{said}\n")
            return decode(reply.read_bytes())
    if status is None:
        how = f"has not ended after {seconds:g} s. {_SECONDS} sets that limit"
    elif status < 0:
        how = f"crashed: {signal.strsignal(-status)}"
    else:
        how = f"ended its process with the status {status}"
    raise AscendError(f"{what} {how}.\n{said}".strip())


def _end(process: subprocess.Popen[bytes]) -> None:
    try:
        process.wait(1)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _seconds() -> float:
    text = os.environ.get(_SECONDS) or str(_USUAL_SECONDS)
    if not text.isdecimal() or int(text) == 0:
        raise AscendError(f"{_SECONDS} is a whole number of seconds from 1 on, not {text!r}.")
    return int(text)
