"""Holds seeded random models against ONNX Runtime, each in a process of its own."""

import argparse
import collections
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx

from tests.fuzz.cases import generate
from tests.fuzz.families import FAMILIES
from tests.fuzz.graph import Invalid
from tests.fuzz.routes import ROUTES
from tests.fuzz.verdict import RIGHT, judge

_CPU_SECONDS = 40
_FAULTS = {"crash", "time-out", "internal error", "wrong", "misplaced"}


def _verdict(seed, route, families, keep=None):
    try:
        case = generate(seed, families, doubles=route == "double")
    except Invalid:
        return "not generated", ""
    with tempfile.TemporaryDirectory() as folder:
        try:
            verdict, detail = judge(case, route, Path(folder))
        except Exception as error:
            verdict, detail = "internal error", f"{type(error).__name__}: {error}"
    if keep and verdict != RIGHT:
        keep.mkdir(parents=True, exist_ok=True)
        onnx.save(case.model, keep / f"{route}_{seed}.onnx")
        np.savez(keep / f"{route}_{seed}.inputs.npz", **case.feeds)
    return verdict, f"{case} {' '.join(detail.split())[:300]}"


def _in_a_fork(*arguments):
    def work():
        resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS + 5))
        results.put(_verdict(*arguments))

    context = multiprocessing.get_context("fork")
    results, child = context.SimpleQueue(), context.Process(target=work)
    child.start()
    child.join()
    if child.exitcode == 0:
        return results.get()
    return "time-out" if child.exitcode == -signal.SIGXCPU else "crash", f"status {child.exitcode}"


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="one more than the last")
    parser.add_argument("--route", nargs="+", choices=ROUTES, default=["plain"])
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--keep", type=Path, help="a folder for the cases that are not right")
    options = parser.parse_args()
    os.environ.update(TVM_ASCEND_POISON="1", TVM_NUM_THREADS="1")  # no thread survives a fork
    warnings.simplefilter("ignore")
    families = [FAMILIES[name] for name in options.family]
    _verdict(1, "plain", list(FAMILIES.values()))  # imports what compiling needs, for every fork
    counts = collections.Counter()
    for seed in range(options.first, options.end):
        for route in options.route:
            verdict, detail = _in_a_fork(seed, route, families, options.keep)
            counts[verdict] += 1
            if verdict != RIGHT:
                print(route, seed, verdict.upper(), detail, flush=True)
    print(f"{counts.total()} cases:", ", ".join(f"{n} {name}" for name, n in counts.most_common()))
    sys.exit(bool(_FAULTS & counts.keys()))


if __name__ == "__main__":
    main()
