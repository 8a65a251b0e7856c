"""Builds C and C++ with the flags that users get, and warnings as errors."""

import functools
import os
import subprocess
import tempfile
from unittest import mock

from tvm_ascend.cann import flags

_CACHE = tempfile.TemporaryDirectory()


@functools.cache
def _flags():
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=_CACHE.name):
        return [*flags.cflags(), *flags.ldflags()]


def build(source, text, *options):
    source.write_text(text)
    command = ["cc", "-std=c99"] if source.suffix == ".c" else ["c++", "-std=c++17"]
    output = source.with_suffix(".so" if "-shared" in options else ".out")
    command += ["-Wall", "-Wextra", "-Wpedantic", "-Werror", source, "-o", output, *options]
    done = subprocess.run([*command, *_flags()], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[:4000]
    return output


def plugin(source, text, *options):
    return build(source, text, "-shared", "-fPIC", *options)
