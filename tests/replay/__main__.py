"""Compiles and runs a set of models at a commit and in the working tree, and lists what differs.

The status is 0 if nothing differs, 1 if something does, and 2 if the replay itself failed.
"""

import argparse
import fnmatch
import hashlib
import importlib.metadata
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.replay.cases import all_cases
from tests.replay.differences import differences
from tests.replay.outcome import Outcome
from tests.replay.trees import ROOT, check_out, git, python_for

# What decides an outcome, apart from the commit and a user's files.
_SOURCES = ("replay/cases.py", "replay/networks.py", "replay/outcome.py", "replay/record.py")
_PACKAGES = ("apache-tvm", "numpy", "onnx", "onnxruntime")


def _file_names(names, files):
    """Where each outcome is stored. The name changes with all that the case is made from."""
    tests = ROOT / "tests"
    sources = [*(tests / name for name in _SOURCES), *sorted(tests.glob("fuzz/**/*.py"))]
    recipe = repr([*map(Path.read_bytes, sources), *map(importlib.metadata.version, _PACKAGES)])
    recipe = hashlib.sha256(recipe.encode()).hexdigest()
    # Weights and inputs lie beside a model, under any name.
    beside = sorted({path for file in files for path in file.parent.iterdir() if path.is_file()})
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in beside]
    keys = {name: repr([name, recipe, name.startswith("files/") and stamps]) for name in names}
    return {name: hashlib.sha256(key.encode()).hexdigest()[:24] for name, key in keys.items()}


def _record(label, tree, paths, files):
    """Runs the cases that have no stored outcome."""
    if not (wanted := {name: str(path) for name, path in paths.items() if not path.exists()}):
        return
    print(f"Running {len(wanted)} cases {label}", file=sys.stderr, flush=True)
    # No thread survives a fork, and neither side may load the caller's plugins.
    environment = {**os.environ, "TVM_NUM_THREADS": "1", "ASCEND_OPP_PATH": ""}
    with python_for(tree) as python, tempfile.NamedTemporaryFile("w") as job:
        json.dump({"files": list(map(str, files)), "wanted": wanted}, job)
        job.flush()
        command = [*python, "-m", "tests.replay.record", job.name]
        subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)


def _read(path, side):
    if not path.exists():
        return Outcome(error=f"Its process died {side}.")
    return pickle.loads(path.read_bytes())


def replay(commit, names, files, cache, *, brief=False, tree=ROOT):
    """Prints the differences between `commit` and `tree`, and returns how many cases have any."""
    check_out(commit, cache / commit / "tree")
    stored = _file_names(names, files)
    shown, differing, launches = None if brief else set(), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        old = {name: cache / commit / file for name, file in stored.items()}
        new = {name: Path(folder, file) for name, file in stored.items()}
        _record(f"at {commit[:7]}", cache / commit / "tree", old, files)
        _record("in the working tree", tree, new, files)
        for name in names:
            before, after = _read(old[name], "before"), _read(new[name], "after")
            launches += len(after.launches)
            if lines := list(differences(before, after, shown)):
                differing += 1
                print(name, *lines, sep="\n  ")
            elif after.error:
                print(f"{name} fails alike on both sides: {after.error.splitlines()[0]}")
    print(f"{differing} of {len(names)} cases differ from {commit[:7]} ({launches} launches).")
    return differing


def main():
    parser = argparse.ArgumentParser("python -m tests.replay", description=__doc__)
    parser.add_argument("ref", help="the commit to compare with")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns, such as 'onnx/*'")
    parser.add_argument("--models", type=Path, help="a folder of NAME.onnx and NAME.inputs.npz")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/replay", help="for REF's side")
    parser.add_argument("--brief", action="store_true", help="leave out the diffs of kernels")
    parser.add_argument("--list", action="store_true", help="only name the cases")
    options = parser.parse_args()
    files = sorted(options.models.resolve().glob("*.onnx")) if options.models else []
    if options.models and not files:
        parser.error(f"{options.models} holds no .onnx file")
    known = list(all_cases(files))
    for pattern in options.only:
        if not fnmatch.filter(known, pattern):
            parser.error(f"no case matches {pattern!r}; --list names them")
    names = [name for name in known if any(fnmatch.fnmatch(name, p) for p in options.only)]
    if options.list:
        print(*names, sep="\n")
        return 0
    try:
        commit = git("rev-parse", "--verify", f"{options.ref}^{{commit}}").decode().strip()
        return min(replay(commit, names, files, options.cache.resolve(), brief=options.brief), 1)
    except subprocess.CalledProcessError as error:
        parser.exit(2, f"The replay of {options.ref!r} failed in {Path(error.cmd[0]).name}.\n")


if __name__ == "__main__":
    sys.exit(main())
