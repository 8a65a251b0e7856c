"""What an import for a range of sizes knows of its dimensions, and what it has come to need."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import tvm
import tvm_ffi
from tvm import tirx

from op_strategies.base.errors import KernelError
from op_strategies.lang.index import expression, plain, variables
from tvm_ascend.codegen.image import encode_index
from tvm_ascend.frontend.weights import Unsupported
from tvm_ascend.runtime.dimensions import Condition, Dim
from tvm_ascend.runtime.formulas import Formula

_ACTIVE: ContextVar["Ranges | None"] = ContextVar("ranges", default=None)


def active_ranges() -> "Ranges | None":
    return _ACTIVE.get()


class Ranges:
    """A size is an integer, or an expression in `variables`."""

    def __init__(self, dims: Sequence[Dim]) -> None:
        self.dims = dims
        self.variables = {dim.name: tirx.Var(dim.name, "int64") for dim in dims}
        self.position = tirx.Var("position", "int64")  # within a table
        self.conditions: list[Condition] = []
        self._numbers = {v: n for n, v in enumerate((*self.variables.values(), self.position))}
        self._equal: dict[tirx.Var, tirx.Expr] = {}  # what the graph has tied each to
        self._analyzer = tvm.sym.Analyzer()
        for name, low, high in dims:
            self._analyzer.update(self.variables[name], tvm.sym.ConstIntBound(low, high))

    @contextlib.contextmanager
    def active(self) -> Iterator["Ranges"]:
        token = _ACTIVE.set(self)
        try:
            yield self
        finally:
            _ACTIVE.reset(token)

    def simplified(self, size: tirx.Expr) -> Any:
        while self._equal and any(var in self._equal for var in variables(size)):
            size = tvm_ffi.structural_map(size, (tirx.Var, lambda var: self._equal.get(var, var)))
        return plain(self._analyzer.simplify(size))

    def limits(self, size: Any) -> tuple[int, int]:
        if isinstance(size := size if isinstance(size, int) else self.simplified(size), int):
            return size, size
        found = self._analyzer.const_int_bound(size)
        return max(found.min_value, 0), found.max_value

    def capacity(self, size: Any) -> int:
        return self.limits(size)[1]

    def formula(self, size: Any) -> Formula:
        return encode_index(size if isinstance(size, int) else self.simplified(size), self._numbers)

    def for_host(self, entry: tirx.Expr) -> Any:
        """Simplified for a formula. None if there is none, or if a value may wrap around."""
        if (dtype := str(entry.ty)) not in ("bool", "int64"):
            found = self._analyzer.const_int_bound(
                entry.value if type(entry) is tirx.Cast else entry
            )
            if dtype != "int32" or not -(2**31) <= found.min_value <= found.max_value < 2**31:
                return None
        if isinstance(size := self.simplified(entry), int):
            return size
        size = self.simplified(tvm_ffi.structural_map(size, ((tirx.Div, tirx.Mod), self._floored)))
        try:
            self.formula(size)
        except KernelError:
            return None
        return size

    def _floored(self, truncated: tirx.Expr) -> tirx.Expr:
        a, b = truncated.a, truncated.b
        if self._analyzer.const_int_bound(b).min_value <= 0:
            return truncated
        floor = tirx.FloorDiv if type(truncated) is tirx.Div else tirx.FloorMod
        return tirx.Select(a >= 0, floor(a, b), -floor(-a, b))

    def require(self, condition: Any, text: str) -> None:
        """The host checks it before each run."""
        found = condition if isinstance(condition, bool) else self.simplified(expression(condition))
        if isinstance(found, int):
            if not found:
                raise Unsupported(f"It needs {text}, which holds for none of the sizes.")
        elif (new := Condition(self.formula(found), text)) not in self.conditions:
            self.conditions.append(new)

    def require_equal(self, first: Any, second: Any) -> None:
        a: Any
        b: Any
        a, b = (
            size if isinstance(size, int) else self.simplified(size) for size in (first, second)
        )
        if isinstance(a, int) != isinstance(b, int) and tirx.Var in map(type, (a, b)):
            name, size = (a.name, b) if isinstance(b, int) else (b.name, a)
            raise Unsupported(f"It needs the dimension {name!r} to be {size}.")
        self.require(expression(a) == expression(b), f"{show(a)} = {show(b)}")
        for var, size in ((a, b), (b, a)):
            if type(var) is tirx.Var and not any(map(var.same_as, variables(size))):
                self._equal[var] = size
                return


def show(size: Any) -> str:
    """In the names of the dimensions."""
    if isinstance(size, int | tirx.Var | tirx.IntImm):
        return str(size.name if isinstance(size, tirx.Var) else int(size))
    signs = {tirx.Add: "+", tirx.Sub: "-", tirx.Mul: "*", tirx.FloorDiv: "//", tirx.FloorMod: "%"}
    if sign := signs.get(type(size)):
        return f"({show(size.a)} {sign} {show(size.b)})"
    if isinstance(size, tirx.Min | tirx.Max):
        return f"{type(size).__name__.lower()}({show(size.a)}, {show(size.b)})"
    return "a computed size"
