"""Collects the bindings of a module under import, and computes at once those that are constant."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np
import tvm
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Trait, array_of, constant, facts_of, read_call
from op_strategies.prototype.tensors import describe_all, describe_type
from relay_passes.custom.plugins import active_passes
from relay_passes.ir.names import ENCLOSING, WIDE, Origin, span_of, stamp, with_listed
from relay_passes.ir.opaque import read_opaque
from relay_passes.ir.wholes import Whole, with_wholes
from tvm_ascend.frontend.entries import follow, gives_sizes
from tvm_ascend.frontend.ranges import active_ranges
from tvm_ascend.frontend.weights import Unsupported, check_size

# A constant result is computed at import if it has no more elements than this, or than its inputs.
_SMALL = 1 << 16
_REARRANGING = ("relax.permute_dims", "relax.tile", "relax.concat")
_CURRENT: ContextVar["Builder"] = ContextVar("builder")


@dataclass(eq=False)
class Binding:
    """One binding."""

    serial: int
    var: relax.Var
    value: relax.Expr
    inputs: Sequence["Binding"]
    nodes: tuple[str, ...]
    is_constant: bool  # no parameter reaches it
    is_cast: bool = False  # a MatchCast, which may define symbolic sizes
    tensors: list[str] = field(default_factory=list)
    operands: Sequence[relax.Expr] = ()
    entries: np.ndarray | None = None  # of a small tensor that is made from symbolic sizes
    meaning: object = None  # for a range of sizes, what it stands for, if it has no call

    @property
    def op_name(self) -> str:
        """Empty unless it calls an operator."""
        return getattr(self.value.op, "name", "") if isinstance(self.value, relax.Call) else ""

    @property
    def is_control(self) -> bool:
        called = self.value.op if isinstance(self.value, relax.Call) else None
        return isinstance(self.value, relax.If) or isinstance(called, tvm.ir.GlobalVar)

    def binding(self) -> relax.Binding:
        if self.is_cast:
            return relax.MatchCast(self.var, self.value, self.var.ty)
        value, origin = self.value, Origin(self.nodes, tuple(self.tensors))
        if isinstance(value, relax.If):
            value = relax.If(value.cond, value.true_branch, value.false_branch, span_of(origin))
        return relax.VarBinding(
            self.var, stamp(value, origin) if isinstance(value, relax.Call) else value
        )


def current() -> "Builder":
    return _CURRENT.get()


class Builder:
    def __init__(self, memory_bytes: int | None = None, mod: tvm.IRModule | None = None) -> None:
        self.module = relax.BlockBuilder(mod)  # infers types, and holds the other functions
        self.nodes: tuple[str, ...] = ()  # the user's nodes that new calls stand for
        self.computed: set[str] = set()  # the nodes that some kept call stands for
        self.notes: dict[str, str] = {}  # what became of the weights that each node dequantises
        self.wide: set[str] = set()  # the nodes whose steps need float32
        self.enclosing: set[str] = set()  # the nodes that hold other nodes
        self.wholes: dict[str, Whole] = {}  # by node, for the vendor's passes
        self.steps: list[Binding] = []  # of the innermost scope
        self.count = 0
        self.memory_bytes = memory_bytes
        self.guesses = 0  # how often a size that the data decides was taken to be what others are
        self._by_var: dict[int, Binding] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator["Builder"]:
        token = _CURRENT.set(self)
        try:
            yield self
        finally:
            _CURRENT.reset(token)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """For a branch or a function's body, which `close` then returns."""
        outer, self.steps = self.steps, []
        try:
            yield
        finally:
            self.steps = outer

    def step_of(self, expr: relax.Expr) -> Binding | None:
        return self._by_var.get(expr.__chandle__())

    def value_of(self, var: relax.Expr) -> relax.Expr | None:
        """What a variable is bound to."""
        return step.value if (step := self.step_of(var)) else None

    def since(self, count: int) -> list[Binding]:
        """Every step that is newer than that count, in whichever scope."""
        return list(itertools.islice(reversed(self._by_var.values()), self.count - count))

    def check_size(self, shape: tuple[int, ...], dtype: str) -> None:
        check_size("Its result", shape, dtype, self.memory_bytes)

    def emit(self, expr: relax.Expr) -> relax.Expr:
        """A variable or constant for `expr`, whose operands are such, or tuples of such."""
        value = self.module.normalize(expr)
        result = describe_type(value.ty)
        if result is not None and result.is_static:
            self.check_size(result.shape, result.dtype)
            if result.size == 0:
                return constant(np.empty(result.shape, numpy_dtype(result.dtype)))
        operands = list(_operands(value))
        is_constant = all(isinstance(operand, tvm.ir.GenericConst) for operand in operands)
        if is_constant and not self._shows(value) and (folded := _evaluated(value)) is not None:
            return folded
        entries = None
        if gives_sizes(value) or any(self._entries(operand) is not None for operand in operands):
            entries = follow(value, self._entries)
        if entries is not None and result and all(type(e) is tirx.IntImm for e in entries.flat):
            numbers = [entry.value for entry in entries.flat]
            return constant(np.array(numbers, result.dtype).reshape(result.shape))
        step = self._bind(value, value.ty, operands)
        step.entries = entries
        return step.var

    def _shows(self, value: relax.Expr) -> bool:
        """The vendor's passes expect to find the nodes that rearrange weights."""
        is_move = isinstance(value, relax.Call) and getattr(value.op, "name", "") in _REARRANGING
        return is_move and "float" in str(value.ty.dtype) and self.serves_cann

    @functools.cached_property
    def serves_cann(self) -> bool:
        try:
            return any(declared.is_cann for declared in active_passes())
        except AscendError:  # a plugin's fault is no node's, and the build reports it
            return False

    def _entries(self, expr: relax.Expr) -> np.ndarray | None:
        return step.entries if (step := self.step_of(expr)) else None

    def describe(self, meaning: object, ty: tvm.ir.Type, *operands: relax.Expr) -> relax.Var:
        """A step with no call, which only the padding can turn into one."""
        step = self._bind(relax.Tuple([]), ty, operands)
        step.meaning = meaning
        return step.var

    def match_cast(self, value: relax.Expr, ty: tvm.ir.Type) -> relax.Var:
        if active_ranges():
            raise Unsupported("The data decides one of its sizes.")
        step = self._bind(value, ty, [value])
        step.is_cast = True
        return step.var

    def _bind(self, value: relax.Expr, ty: tvm.ir.Type, operands: Sequence[relax.Expr]) -> Binding:
        steps = [self.step_of(operand) for operand in operands if isinstance(operand, relax.Var)]
        is_constant = (
            all(step is not None and step.is_constant for step in steps)
            and all(desc is not None and desc.is_static for desc in describe_all(ty))
            and _is_closed(value)
        )
        var = relax.Var(f"v{self.count}", ty)
        step = Binding(self.count, var, value, list(filter(None, steps)), self.nodes, is_constant)
        step.operands = operands
        self.count += 1
        self.steps.append(step)
        self._by_var[var.__chandle__()] = step
        return step

    def name(self, expr: relax.Expr, tensor: str, since: int) -> None:
        """Record the user's name for `expr`, if it is newer than the count `since`."""
        step, index, width = self.step_of(expr), 0, 1
        if step is not None and isinstance(step.value, relax.TupleGetItem):
            index, step = step.value.index, step.inputs[0]
            width = len(step.var.ty.fields)
        if step is not None and step.serial >= since:
            step.tensors = step.tensors or [""] * width
            step.tensors[index] = tensor

    def ancestors(self, roots: Iterable[Binding | None], since: int = 0) -> list[Binding]:
        """The roots and all that they need, in order, leaving out steps older than `since`."""
        found: set[Binding] = set()
        pending = list(filter(None, roots))
        while pending:
            if (step := pending.pop()) not in found and step.serial >= since:
                found.add(step)
                pending.extend(step.inputs)
        return sorted(found, key=lambda step: step.serial)

    def close(self, result: relax.Expr) -> relax.SeqExpr:
        """The bindings of the innermost scope that `result` needs."""
        casts = (step for step in self.steps if step.is_cast)
        roots = [*map(self.step_of, _leaves(result)), *casts]
        steps = self.ancestors(roots, self.steps[0].serial if self.steps else self.count)
        self.computed.update(node for step in steps for node in step.nodes)
        return sequence(steps, result)

    def finished(self) -> tvm.IRModule:
        """With dataflow variables wherever a value stays in its block, and no unused function."""
        mod = self.module.get()
        for name, function in mod.functions_items():
            if isinstance(function, relax.Function) and "global_symbol" in function.attrs:
                noted = with_wholes(function, self.wholes)
                listed = with_listed(noted, WIDE, self.wide & self.computed)
                mod[name] = with_listed(listed, ENCLOSING, self.enclosing & self.computed)
        with tvm.transform.PassContext():
            mod = relax.transform.CanonicalizeBindings()(mod)
            return relax.transform.DeadCodeElimination()(mod) if len(mod.functions) > 1 else mod


def sequence(steps: Sequence[Binding], result: relax.Expr) -> relax.SeqExpr:
    """Control flow stands in plain blocks, and all else in dataflow blocks between them."""
    blocks = [
        (relax.BindingBlock if is_control else relax.DataflowBlock)([s.binding() for s in group])
        for is_control, group in itertools.groupby(steps, lambda step: step.is_control)
    ]
    return relax.BlockBuilder().normalize(relax.SeqExpr(blocks, result))


def _leaves(expr: relax.Expr) -> Iterator[relax.Expr]:
    if isinstance(expr, relax.Tuple):
        for item in expr.fields:
            yield from _leaves(item)
    elif isinstance(expr, relax.Var | tvm.ir.GenericConst):
        yield expr


def _operands(value: relax.Expr) -> Iterable[relax.Expr]:
    if isinstance(value, relax.Call):
        return (leaf for argument in value.args for leaf in _leaves(argument))
    if isinstance(value, relax.TupleGetItem):
        return _leaves(value.tuple_value)
    return relax.analysis.free_vars(value)


def _is_closed(value: relax.Expr) -> bool:
    """Whether it can be computed apart from the rest of the module."""
    if not isinstance(value, relax.Call):
        return isinstance(value, relax.TupleGetItem)
    return (
        isinstance(value.op, tvm.ir.Op)
        and value.op.name not in ("relax.shape_to_tensor", "relax.call_tir")
        and Trait.RANDOM not in facts_of(value.op.name).traits
        and read_opaque(value) is None
    )


def _evaluated(call: relax.Expr) -> relax.Expr | None:
    if (parsed := read_call(call)) is None:
        return None
    node, operands = parsed
    if node.op.evaluate is None or not all(desc.is_static for desc in node.outputs):
        return None
    given = sum(desc.size for desc in node.inputs if desc is not None)
    if sum(desc.size for desc in node.outputs) > max(_SMALL, given):
        return None
    with np.errstate(all="ignore"):
        arrays = node.op.evaluate(node, [None if x is None else array_of(x) for x in operands])
    if isinstance(call.ty, tvm.ir.TupleType):
        return relax.Tuple([constant(np.asarray(array)) for array in arrays])
    return constant(np.asarray(arrays))
