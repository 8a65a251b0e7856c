"""Runs cases with whichever tvm-ascend this interpreter imports, and stores their outcomes.

Its one argument is a JSON file: {"files": [users' models], "wanted": {case: where to store it}}.
"""

import json
import multiprocessing
import pickle
import sys
import warnings
from pathlib import Path

from tests.replay import cases
from tests.replay.outcome import Launch, Outcome


def outcome_of(case):
    try:
        model, inputs = case()
        outputs = model.run(inputs)
        profile = model.profile()
    except Exception as error:
        return Outcome(error=f"{type(error).__name__}: {error}")
    launches = tuple(
        Launch(kernel.name, kernel.nodes, kernel.unit, kernel.reason, stored.image, kernel.time_us)
        for kernel, stored in zip(profile.kernels, profile.launches.records, strict=True)
    )
    return Outcome(launches, dict(profile.folded), outputs)


def _store(case, path):
    draft = path.with_suffix(f".{multiprocessing.current_process().pid}")
    draft.write_bytes(pickle.dumps(outcome_of(case)))
    draft.replace(path)


def main(job):
    warnings.simplefilter("ignore")
    known = cases.all_cases(map(Path, job["files"]))
    cases.warm_up()
    for name, path in job["wanted"].items():
        # What a case registers, and a crash, stay in its own process.
        child = multiprocessing.get_context("fork").Process(
            target=_store, args=(known[name], Path(path))
        )
        child.start()
        child.join()
        print(".", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
