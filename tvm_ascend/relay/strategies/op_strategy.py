"""What a strategy function returns: implementations, each under a condition or none."""

import numbers
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import tvm
from tvm import tirx

from op_strategies.base.errors import AscendError

PLEVEL = 10  # the default, and that of every built-in implementation

_CONDITIONS: ContextVar[tuple["SpecializedCondition", ...]] = ContextVar("conditions", default=())


class SpecializedCondition:
    """Implementations that are added within its `with` apply only where it is known to hold."""

    def __init__(self, conditions: Any) -> None:
        clauses = conditions if isinstance(conditions, list | tuple) else [conditions]
        self.clauses = [c.asobject() if hasattr(c, "asobject") else c for c in clauses]

    @staticmethod
    def current() -> "SpecializedCondition | None":
        return next(reversed(_CONDITIONS.get()), None)

    def holds(self) -> bool:
        simplify = tvm.sym.Analyzer().simplify
        values = (simplify(c) if isinstance(c, tirx.Expr) else c for c in self.clauses)
        return all(isinstance(v, int | tirx.IntImm) and int(v) for v in values)

    def __enter__(self) -> "SpecializedCondition":
        _CONDITIONS.set((*_CONDITIONS.get(), self))
        return self

    def __exit__(self, *_error: object) -> None:
        _CONDITIONS.set(_CONDITIONS.get()[:-1])


@dataclass(frozen=True, eq=False)
class OpImplementation:
    compute: Callable[..., Any]  # compute(attrs, inputs, out_type)
    schedule: Any  # schedule(attrs, outs, target), or a `TirSchedule`
    name: str
    plevel: int
    is_built_in: bool = False


@dataclass(frozen=True, eq=False)
class OpSpecialization:
    condition: SpecializedCondition | None
    implementations: list[OpImplementation] = field(default_factory=list)


@dataclass(frozen=True)
class TirSchedule:
    """A schedule in the form that `OpDef.add_implementation` takes, with its tiling function."""

    schedule: Callable[..., None]
    tiling: Callable[..., Any] = lambda workload: None


class OpStrategy:
    """The implementations of an operator for one call. The highest `plevel` wins."""

    def __init__(self) -> None:
        self.specializations: list[OpSpecialization] = []

    def add_implementation(
        self, compute: Any, schedule: Any, name: str = "default", plevel: int = PLEVEL
    ) -> None:
        """Add a way to run the call.

        Args:
            compute: compute(attrs, inputs, out_type) gives the results, as TE tensors.
            schedule: schedule(attrs, outs, target) gives their schedule. None leaves it all open.
            name: What the profile shows.
            plevel: The built-in implementation has 10.

        Example:
            strategy.add_implementation(wrap_compute_dense(topi.nn.dense), None, "mine", 15)
        """
        if not callable(compute):
            raise AscendError(f"The compute of {name!r} must be a function, not {compute!r}.")
        if not (schedule is None or callable(schedule) or isinstance(schedule, TirSchedule)):
            raise AscendError(f"The schedule of {name!r} must be a function, not {schedule!r}.")
        if not isinstance(name, str) or not isinstance(plevel, numbers.Integral):
            raise AscendError(f"A name is text and a plevel an integer, not {name!r}, {plevel!r}.")
        self.add(OpImplementation(compute, schedule, name, int(plevel)))

    def add(self, implementation: OpImplementation) -> None:
        condition = SpecializedCondition.current()
        if not any(each.condition is condition for each in self.specializations):
            self.specializations.append(OpSpecialization(condition))
        own = next(each for each in self.specializations if each.condition is condition)
        own.implementations.append(implementation)

    def valid(self) -> Iterator[OpImplementation]:
        for each in self.specializations:
            if each.condition is None or each.condition.holds():
                yield from each.implementations
