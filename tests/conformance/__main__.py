"""Runs ONNX's node tests, and writes docs/operators.md once every one has a result.

python -m tests.conformance [PATTERN] [--results FILE] [--keep VERDICT ...]
"""

import argparse
import dataclasses
import json
import re
import sys
from collections import Counter
from pathlib import Path

from op_strategies.base.atomic import replacing
from tests.conformance.node_tests import CRASHED, PASSED, WRONG, Result, all_cases, judge_all
from tests.conformance.table import page

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="run the tests whose names match")
    parser.add_argument("--results", type=Path, help="a file that keeps results between runs")
    parser.add_argument(
        "--keep", nargs="*", default=[], help="do not rerun tests with this verdict"
    )
    options = parser.parse_args()
    cases, results = all_cases(), {}
    if options.results and options.results.exists():
        lines = map(json.loads, options.results.read_text().splitlines())
        results = {name: Result(**fields) for name, fields in lines if name in cases}
    kept = {name for name, result in results.items() if result.verdict in options.keep}
    chosen = {
        k: case for k, case in cases.items() if re.search(options.pattern, k) and k not in kept
    }
    for name, result in judge_all(chosen):
        results[name] = result
        if result.verdict != PASSED:
            print(f"{result.verdict} {name}: {' '.join(result.detail.split())[:400]}", flush=True)
        if options.results:
            with options.results.open("a") as file:
                print(json.dumps([name, dataclasses.asdict(result)]), file=file)
    verdicts = Counter(result.verdict for result in results.values())
    print(dict(verdicts))
    if len(results) == len(cases):
        with replacing(PAGE) as path:
            path.write_text(page(results))
    return bool(verdicts[WRONG] or verdicts[CRASHED])


if __name__ == "__main__":
    sys.exit(main())
