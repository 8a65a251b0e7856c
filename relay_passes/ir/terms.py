"""Terms: the values of a Relax function as Python objects that know their readers."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import tvm
import tvm_ffi
from tvm import relax, tirx

from op_strategies.prototype import Node, Trait, array_of, constant, facts_of, read_call
from op_strategies.prototype.placeholders import sample_of
from op_strategies.prototype.traits import Facts

# A term's `op` is the name of a Relax operator without "relax.", or one of these.
CONSTANT = "#constant"
LEAF = "#leaf"  # a shape, a number, a global function
PARAMETER = "#parameter"
ITEM = "#item"
CALL = "#call"  # of a function, which is the first argument
IF = "#if"
FUNCTION = "#function"
MATCH_CAST = "#match_cast"
BIND = "#bind"  # a variable for a leaf, or for a value of another type
RETURN = "#return"
# While a user edits the graph: a node that is to be built from its type and attributes, an optional
# input that is left out, and an input whose edge was removed.
DRAFT, ABSENT, CUT = "#draft", "#absent", "#cut"
OPAQUE = "ascend.opaque"

_OF_ITEMS = Facts(traits=Trait.MOVES)

# Node names, nested so that joining two lists takes constant time.
Names = tuple[Any, ...]
# How flat arguments group into tuples: an index, or a tuple of nestings.
Nesting = int | tuple[Any, ...]
# What a Relax variable stands for: a term, or a tuple of such.
Bound: TypeAlias = "Term | tuple[Any, ...]"


class Declined(Exception):
    """Raised by a rule whose pattern is there but must stay. The message tells the user why."""


class Term:
    """One value. Tuples among its arguments are spread out; `nesting` puts them back."""

    def __init__(
        self,
        op: str,
        expr: relax.Expr,
        value: relax.Expr = None,
        args: Sequence["Term"] = (),
        nesting: tuple[Nesting, ...] | None = None,
    ) -> None:
        self.op = op
        self.expr = expr  # how readers refer to it: a variable or a leaf
        self.value = value  # what computes it, with arguments that may be out of date
        self.args = list(args)
        self.nesting = nesting
        self.readers: dict[Term, set[int]] = {}  # with the positions at which each reads
        self.scopes: tuple[Scope, ...] = ()  # the branches of an If, the body of a function
        self.pinned = False  # it has an effect, or a type refers to it
        self.names: Names = ()
        self.tensors: tuple[str, ...] = ()
        self.label = ""  # one name, for reports
        self.source: Term | None = None  # the term that a rule rebuilt to make this one
        self.scope: Scope | None = None
        self.is_dataflow = False
        self._state: tuple[relax.Expr, ...] = ()  # from which `_read` was made
        self._read: Any = None
        self.before = self.after = self if op == RETURN else _UNLINKED

    @functools.cached_property
    def ty(self) -> tvm.ir.Type:
        return self.expr.ty

    def retype(self, ty: tvm.ir.Type) -> None:
        self.set_expr(type(self.expr)(self.expr.name, ty))

    def set_expr(self, expr: relax.Expr) -> None:
        """Another variable, or for a constant another value."""
        self.expr = expr
        for cached in ("ty", "dtype", "ndim", "shape", "array", "peak"):
            vars(self).pop(cached, None)

    @property
    def attrs(self) -> Any:
        return self.value.attrs

    @functools.cached_property
    def dtype(self) -> str:
        """Empty unless the value is a tensor of known dtype."""
        ty = self.ty
        return str(ty.dtype) if isinstance(ty, relax.TensorType) and ty.dtype is not None else ""

    @functools.cached_property
    def ndim(self) -> int:
        return int(self.ty.ndim) if isinstance(self.ty, relax.TensorType) else -1

    @functools.cached_property
    def shape(self) -> tuple[int | None, ...]:
        """None stands for a size that is not known; empty if the rank is not."""
        shape = getattr(self.ty, "shape", None)
        if not isinstance(shape, relax.ShapeExpr):
            return (None,) * self.ndim
        return tuple(size.value if isinstance(size, tirx.IntImm) else None for size in shape.values)

    @property
    def size(self) -> int | None:
        shape: tuple[Any, ...] = self.shape
        return None if self.ndim < 0 or None in shape else math.prod(shape)

    @property
    def facts(self) -> Facts:
        """What its operator's record says."""
        return _OF_ITEMS if self.op == ITEM else facts_of(f"relax.{self.op}")

    def has(self, traits: Trait) -> bool:
        """Whether its operator has any of `traits`."""
        return self.facts.traits._value_ & traits._value_ != 0  # faster than Flag's own &

    @property
    def nodes(self) -> tuple[str, ...]:
        """The user's nodes that it stands for."""
        return flatten(self.names)

    @property
    def is_constant(self) -> bool:
        return self.op == CONSTANT

    @functools.cached_property
    def array(self) -> np.ndarray:
        array = array_of(self.expr)
        assert array is not None, f"{self.op} is not a constant"
        return array

    @functools.cached_property
    def peak(self) -> float:
        """Of a constant. Weights are large, so they are searched once."""
        return peak(self.array)

    @property
    def is_new(self) -> bool:
        """Whether a rule has made it and the driver has not placed it yet."""
        return self.scope is None and self.value is not None

    @property
    def nested(self) -> list[Bound]:
        """The arguments, in their tuples."""
        return [_nest(part, self.args, tuple) for part in self.nesting or range(len(self.args))]

    def operands(self, exprs: Sequence[relax.Expr] | None = None) -> list[relax.Expr]:
        """The arguments as Relax has them, with tuples."""
        flat = [arg.expr for arg in self.args] if exprs is None else exprs
        return [_nest(part, flat, relax.Tuple) for part in self.nesting or range(len(flat))]

    def current(
        self, exprs: Sequence[relax.Expr] | None = None, *, typed: bool = True, span: Any = None
    ) -> Any:
        """A call or a tuple's item, on its present arguments or on `exprs`."""
        operands = self.operands(exprs)
        if self.op == ITEM:
            return relax.TupleGetItem(operands[0], self.value.index)
        callee = operands.pop(0) if self.op == CALL else self.value.op
        ty = self.ty if typed else None
        return relax.Call(
            callee, operands, self.attrs, self.value.ty_args, span or self.value.span, ty
        )

    def described(self) -> tuple[Node, list["Term | None"]] | None:
        """The call as its prototype sees it, with the term for each input."""
        if self.op.startswith("#"):
            return None
        exprs = [arg.expr for arg in self.args]
        state = (self.value, self.expr, *exprs)
        if len(state) != len(self._state) or not all(map(operator.is_, state, self._state)):
            self._state, self._read = state, read_call(self.current(exprs))
        if self._read is None:
            return None
        terms = dict(zip(exprs, self.args, strict=True))
        return self._read[0], [
            None if e is None else terms.get(e) or leaf(e) for e in self._read[1]
        ]

    def rebuilt(self, *args: "Term") -> "Term":
        """The same operator on other arguments, standing for the same nodes."""
        value = infer(self.current([arg.expr for arg in args], typed=False))
        term = Term(self.op, relax.DataflowVar("lv", value.ty), value, args, self.nesting)
        term.source = self
        return term

    def __add__(self, other: "Term") -> "Term":
        return call(relax.op.add, self, other)

    def __sub__(self, other: "Term") -> "Term":
        return call(relax.op.subtract, self, other)

    def __mul__(self, other: "Term") -> "Term":
        return call(relax.op.multiply, self, other)

    def __truediv__(self, other: "Term") -> "Term":
        return call(relax.op.divide, self, other)

    def __repr__(self) -> str:
        return f"<{self.op} {self.label!r}>"


_UNLINKED: Any = None


class Scope:
    """A function's body or a branch: terms in order, in a ring that `result` closes."""

    def __init__(self, ty: tvm.ir.Type, params: Sequence[Term], owner: Term | None) -> None:
        self.ty = ty
        self.params = list(params)
        self.owner = owner  # the If or the local function
        self.result = Term(RETURN, relax.Var("result", ty))
        self.result.pinned = True
        for term in (*params, self.result):
            term.scope = self

    def __iter__(self) -> Iterator[Term]:
        term = self.result.after
        while term is not self.result:
            yield term
            term = term.after

    def blocks(self) -> list[list[Term]]:
        """The runs of terms that are all dataflow, or all not."""
        return [list(run) for _, run in itertools.groupby(self, lambda term: term.is_dataflow)]

    def holder(self, term: Term) -> Term:
        """The term of this scope that is `term`, or has it in a scope of its own."""
        while term.scope is not self:
            assert term.scope is not None and term.scope.owner is not None
            term = term.scope.owner
        return term


def _nest(part: Nesting, flat: Sequence[Any], join: Callable[[list[Any]], Any]) -> Any:
    return flat[part] if isinstance(part, int) else join([_nest(p, flat, join) for p in part])


def leaves(bound: Bound) -> list[Term]:
    return [t for part in bound for t in leaves(part)] if isinstance(bound, tuple) else [bound]


def same_type(first: tvm.ir.Type, second: tvm.ir.Type) -> bool:
    return bool(tvm_ffi.structural_equal(first, second))


def infer(expr: relax.Expr) -> relax.Expr:
    return relax.BlockBuilder().normalize(expr)


def leaf(expr: relax.Expr) -> Term:
    is_tensor = isinstance(expr, tvm.ir.GenericConst) and isinstance(expr.value, tvm.runtime.Tensor)
    return Term(CONSTANT if is_tensor else LEAF, expr)


def peak(values: np.ndarray) -> float:
    """The largest magnitude."""
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))


def const(array: Any, dtype: np.dtype | str | None = None) -> Term:
    if sample_of(array) is not None:  # which `asarray` would fill in for another dtype
        return Term(CONSTANT, constant(array, dtype))
    return Term(CONSTANT, constant(np.asarray(array, dtype)))


def call(make: Callable[..., relax.Expr], *args: Any, **attrs: Any) -> Term:
    """A new term for `make(*args, **attrs)`, which must give one call of an operator."""
    if any(size is None for arg in args if isinstance(arg, tuple) for size in arg):
        raise Declined("a size is known only at run time")  # TVM would crash on it
    terms = {arg.expr: arg for arg in args if isinstance(arg, Term)}
    value = infer(make(*(arg.expr if isinstance(arg, Term) else arg for arg in args), **attrs))
    operands = [terms.get(expr) or leaf(expr) for expr in value.args]
    return Term(op_name(value.op), relax.DataflowVar("lv", value.ty), value, operands)


def op_name(op: tvm.ir.Op) -> str:
    return str(op.name).removeprefix("relax.")


def flatten(names: Names) -> tuple[str, ...]:
    if len(names) == 1 and isinstance(names[0], str):
        return names
    found: dict[str, None] = {}
    seen: set[int] = set()
    pending: list[Any] = [names]
    while pending:
        part = pending.pop()
        if isinstance(part, str):
            found[part] = None
        elif id(part) not in seen:
            seen.add(id(part))
            pending.extend(reversed(part))
    return tuple(found)
