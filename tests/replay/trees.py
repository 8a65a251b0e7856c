"""A commit as a folder that Python can import, with its own simulator."""

import contextlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from tvm_ascend.runtime.library import library_path

ROOT = Path(__file__).resolve().parents[2]
_NATIVE = "tvm_ascend/runtime/native"


def git(*arguments):
    return subprocess.run(
        ["git", "-C", ROOT, *arguments], check=True, stdout=subprocess.PIPE
    ).stdout


@contextlib.contextmanager
def python_for(tree):
    """An interpreter with this one's packages, which takes tvm-ascend from `tree`.

    PYTHONPATH would not do: an editable install redirects imports ahead of the path.
    """
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, symlinks=True)
        packages = sysconfig.get_path("purelib", "venv", {"base": folder})
        paths = [tree, ROOT, *map(os.path.abspath, sys.path)]
        Path(packages, "replay.pth").write_bytes(b"\n".join(map(os.fsencode, paths)))
        yield [Path(folder, "bin/python"), "-I"]


def check_out(commit, tree):
    """Makes `tree`, whole or not at all, unless it is there."""
    if tree.exists():
        return
    tree.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=tree.parent) as folder:
        (draft := Path(folder, "tree")).mkdir()
        subprocess.run(["tar", "-x", "-C", draft], input=git("archive", commit), check=True)
        shutil.rmtree(draft / "tests")  # the cases are the working tree's
        if _native_sources(draft) == _native_sources(ROOT):
            shutil.copy(library_path(), draft / "tvm_ascend/runtime")
        else:
            _build_simulator(draft, Path(folder, "build"))
        if not tree.exists():  # another replay may have been faster
            draft.rename(tree)


def _native_sources(tree):
    """The simulator's C++, with the header that the build writes from the instruction table."""
    native = tree / _NATIVE
    with python_for(tree) as python, tempfile.TemporaryDirectory() as folder:
        header = Path(folder, "isa_tables.h")
        subprocess.run([*python, native / "isa_tables.py", header], check=True)
        files = (path for path in native.rglob("*") if path.suffix in (".cc", ".h"))
        return header.read_bytes(), {path.relative_to(native): path.read_bytes() for path in files}


def _build_simulator(tree, build):
    print("Its C++ differs, so its simulator is built. This takes a few minutes.", file=sys.stderr)
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    with python_for(tree) as (python, _):
        settings = ["-DCMAKE_BUILD_TYPE=Release", f"-DPython_EXECUTABLE={python}"]
        for arguments in (
            ["-S", tree, "-B", build, "-G", "Ninja", *settings],
            ["--build", build, "--target", "tvm_ascend"],
        ):
            environment = {**os.environ, "PATH": path}
            subprocess.run(["cmake", *arguments], check=True, stdout=sys.stderr, env=environment)
    shutil.copy(build / "libtvm_ascend.so", tree / "tvm_ascend/runtime")
