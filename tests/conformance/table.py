"""The page docs/operators.md, from the table of converters and the results of the node tests."""

import textwrap
from collections import Counter, defaultdict

import onnx

from op_strategies.prototype import all_ops, find_op
from tests.conformance.node_tests import CRASHED, NEAR, PASSED, REFUSED, WRONG
from tvm_ascend.frontend.table import CONVERTERS, MICROSOFT, has_body

_HEAD = """# Operators

`python -m tests.conformance` writes this page. It runs the {total:,} node tests of onnx {version}
through `tvm_ascend.onnx_backend` for 910B2, in the models' own precision.

Each is held to its own tolerance. One that [draws random numbers](onnx.md#random-operators) is held
only to its dtypes and shapes.

| Passed | Near | Refused with an `AscendError` | Wrong | Crashed |
| --- | --- | --- | --- | --- |
| {passed:,} | {near:,} | {refused:,} | {wrong:,} | {crashed:,} |

"Crashed" counts an `InternalError` too. "Near" is a failed test whose result is within 1e-6, or
within two units in the last place of a float16: {near_names}.

In the tables below:

- **Runs on** says which kernels the operator's tests launched, going by those with float32, float16
  or bfloat16 data if it has any. "no kernel" is a change of shape, or work done at import. A node
  with an empty result, or one that changes nothing, launches no kernel either.
- **Passed** counts the operator's own tests. The {bodies:,} other tests hold a function's body
  written out, or several operators; {bodies_passed:,} of them pass.
- **On the AI Core** counts the passed tests that launched an AI Core kernel.
- **Limits** add to those that hold for every operator, in [onnx.md](onnx.md). A node beyond a limit
  that starts with "AI Core:" runs on the AI CPU, and the profile says why. So does one with float64
  data, with a dtype that the last table does not list, with an empty input, or with sizes that
  depend on the data.
"""


def _table(heading, columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(
        [f"## {heading}\n", *(f"| {' | '.join(map(str, row))} |" for row in lines), ""]
    )


def _unit(results):
    """The types of tensors decide much, so those of the usual ones go first."""
    passed = [result for result in results if result.verdict == PASSED]
    usual = [
        result for result in passed if result.is_usual and (result.on_ai_core or result.on_ai_cpu)
    ] or passed
    on_core, on_cpu = any(r.on_ai_core for r in usual), any(r.on_ai_cpu for r in usual)
    if not passed:
        return "untested"
    return (
        "both"
        if on_core and on_cpu
        else "AI Core"
        if on_core
        else "AI CPU"
        if on_cpu
        else "no kernel"
    )


def _limits(domain, op_type):
    converter, op = CONVERTERS.get((domain, op_type)), find_op(op_type)
    parts = [converter and converter.limits, op and op.limits and f"AI Core: {op.limits}"]
    return "; ".join(part.rstrip(".") for part in parts if part)


def _kernel_dtypes(op):
    return (
        ", ".join(dict.fromkeys(dtype for port in op.inputs for dtype in port.dtypes))
        or "see limits"
    )


def page(results):
    by_operator = defaultdict(list)
    for result in results.values():
        by_operator[result.operator].append(result)
    rows, missing = [], []
    for schema in sorted(onnx.defs.get_all_schemas(), key=lambda schema: schema.name.lower()):
        tests = by_operator[schema.name]
        passed = [result for result in tests if result.verdict == PASSED]
        needs_none = has_body(schema) or find_op(schema.name)
        if (schema.domain, schema.name) not in CONVERTERS and not (needs_none and passed):
            missing.append(schema.name)
            continue
        on_core = sum(result.on_ai_core for result in passed)
        limits = _limits(schema.domain, schema.name)
        rows.append([schema.name, _unit(tests), f"{len(passed)} of {len(tests)}", on_core, limits])
    verdicts, bodies = Counter(result.verdict for result in results.values()), by_operator[""]
    head = _HEAD.format(
        total=len(results),
        version=onnx.__version__,
        bodies=len(bodies),
        bodies_passed=sum(result.verdict == PASSED for result in bodies),
        near_names=", ".join(f"`{k}`" for k, r in sorted(results.items()) if r.verdict == NEAR),
        **{verdict: verdicts[verdict] for verdict in (PASSED, NEAR, REFUSED, WRONG, CRASHED)},
    )
    contributed = sorted(
        [name, converter.limits]
        for (domain, name), converter in CONVERTERS.items()
        if domain == MICROSOFT or not converter.is_standard
    )
    kernels = [op for op in all_ops() if op.strategy or op.expand]
    sections = [
        head,
        _table("ONNX", ["Operator", "Runs on", "Passed", "On the AI Core", "Limits"], rows),
        "## Not supported\n\n" + textwrap.fill(", ".join(dict.fromkeys(missing)) + ".", 100) + "\n",
        _table(
            f"ONNX Runtime's own ({MICROSOFT}), and AMCT's", ["Operator", "Limits"], contributed
        ),
        _table(
            "Operators with AI Core kernels",
            ["Type", "Input dtypes", "Limits"],
            [[op.type, _kernel_dtypes(op), op.limits] for op in kernels],
        ),
    ]
    return "\n".join(sections)
