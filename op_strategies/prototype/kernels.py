"""The kernels that users add to an operator."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.prototype.blame import reason_in, users_code
from op_strategies.prototype.declaration import AiCpuKernel, Prototype
from op_strategies.prototype.layouts import stored, why_not_stored
from op_strategies.prototype.strategy import Implementation, Workload

PLEVEL = 100
MAX_LOG_BYTES = 2**30
_revisions = itertools.count(1)


def add_ai_core(op: Prototype, functions: Mapping[str, Callable[..., Any]], **options: Any) -> None:
    implementation = users_implementation(op, functions, **options)
    op.kernels.ai_core[implementation.name] = implementation


def users_implementation(
    op: Prototype,
    functions: Mapping[str, Callable[..., Any]],
    *,
    name: str | None = None,
    plevel: int = PLEVEL,
    tiling: Callable[[Workload], Any] = lambda workload: None,
    condition: Callable[[Workload], str | bool | None] = lambda workload: None,
) -> Implementation:
    for role, function in {**functions, "tiling": tiling, "condition": condition}.items():
        if not callable(function):
            raise AscendError(f"{op.name}: {role} must be a function, not {function!r}.")
    if op.is_view:
        raise AscendError(f"{op.name} only changes a shape, and launches no kernel.")
    if not isinstance(plevel, int):
        raise AscendError(f"{op.name}: plevel must be an integer, not {plevel!r}.")
    main = [*functions.values()][-1]
    label = str(name or getattr(main, "__name__", "default"))
    guarded: dict[str, Any] = {
        role: _guarded(f"The {role} {label!r} of {op.name}", function)
        for role, function in functions.items()
    }
    applies = _guarded(f"The condition of {label!r}", condition)

    def why_not(workload: Workload) -> str | None:
        return why_not_stored(workload) or reason_in(applies(workload), f"{label} declines it")

    return Implementation(
        name=label,
        plevel=plevel,
        revision=next(_revisions),
        source=_source(main),
        tiling=functools.partial(_tilings, f"The tiling function of {op.name}", tiling),
        condition=why_not,
        formats=stored,
        **guarded,
    )


def as_users(implementation: Implementation, name: str, plevel: int, author: Any) -> Implementation:
    """One that was made from the user's function `author`."""
    revision, source = next(_revisions), _source(author)
    return replace(implementation, name=name, plevel=plevel, revision=revision, source=source)


def _source(function: Any) -> str:
    code = getattr(function, "__code__", None)
    return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}" if code else ""


def add_program(
    op: Prototype,
    name: str,
    source: str,
    program: Callable[[Workload, Any], Any],
    tiling: Callable[[Workload], Any],
    condition: Callable[[Workload], str | None],
) -> None:
    """A project's kernel. One that the user adds in Python comes before it."""
    op.kernels.ai_core[name] = Implementation(
        name=name,
        plevel=PLEVEL - 1,
        revision=next(_revisions),
        source=source,
        program=program,
        tiling=lambda workload: [tiling(workload)],
        condition=lambda workload: why_not_stored(workload) or condition(workload),
        formats=stored,
    )


def set_ai_cpu(
    op: Prototype, compute: Callable[..., Any], split_by: Any, workspace_size: Any
) -> None:
    if not op.is_custom:
        raise AscendError(f"{op.name} is built in, and has its own code for the AI CPU.")
    if split_by not in (None, "elements") and not (type(split_by) is int and split_by >= 0):
        raise AscendError(
            f"{op.name}: split_by is 'elements' or an axis from 0 on, not {split_by!r}."
        )
    if split_by is not None and not op.inputs:
        raise AscendError(f"{op.name}: split_by needs an input to split.")
    if not (isinstance(workspace_size, int) and 0 <= workspace_size <= MAX_LOG_BYTES):
        raise AscendError(
            f"{op.name}: workspace_size is from 0 to {MAX_LOG_BYTES}, not {workspace_size!r}."
        )
    op.kernels.ai_cpu = AiCpuKernel(compute, split_by, workspace_size)


def _guarded(what: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        with users_code(what):
            return function(*arguments)

    return call


def _tilings(what: str, tiling: Callable[..., Any], workload: Workload) -> Iterator[Any]:
    result = _guarded(what, tiling)(workload)
    remaining, end = iter(result if isinstance(result, Iterator | list) else [result]), object()
    while (candidate := _guarded(what, next)(remaining, end)) is not end:
        yield candidate
