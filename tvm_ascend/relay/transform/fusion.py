"""FuseOps and DefuseOps: Relay's grouping of calls by the kinds of their operators.

It is for programs that inspect the groups. A build inlines them, and fuses by the chip's rules.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import tvm
from tvm.ir.transform import Pass, PassContext

from op_strategies.base.errors import AscendError
from op_strategies.prototype import Trait, facts_of
from tvm_ascend.relay.dataflow_pattern.groups import is_value
from tvm_ascend.relay.expr import (
    Call,
    Constant,
    Tuple,
    TupleGetItem,
    Var,
    parts_of,
    post_order,
    rebuilt,
    substituted,
)
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.op.kinds import OpPattern, kind_of
from tvm_ascend.relay.transform.passes import expression_pass
from tvm_ascend.relay.ty import TensorType

__all__ = ["DefuseOps", "FuseOps"]

_MAX_FUSED = 256
_INLINE_DTYPES = ("bool", "int32", "int64", "float32", "float64")  # of scalar constants
_ANCHOR = OpPattern.OUT_ELEMWISE_FUSABLE


def FuseOps(fuse_opt_level: int = -1) -> Pass:
    """Make a function with `Primitive=1` of each group of calls.

    At level 0 each call is a group of its own. With -1, the level is the `PassContext`'s.
    """
    if not isinstance(fuse_opt_level, int):
        raise AscendError(f"fuse_opt_level is an integer, not {fuse_opt_level!r}.")

    def fuse(function: Function, _mod: tvm.IRModule) -> Any:
        groups = _Groups(function)
        if PassContext.current().opt_level if fuse_opt_level == -1 else fuse_opt_level:
            groups.merge()
        return _outlined(function, groups)

    return expression_pass("FuseOps", 0, fuse)


def DefuseOps() -> Pass:
    """Replace each call of a local function by the function's body."""

    def defuse(function: Function, _mod: tvm.IRModule) -> Any:
        new: dict[Any, Any] = {}
        for expr in post_order(function):
            parts = [new[part] for part in parts_of(expr)]
            if isinstance(expr, Call) and isinstance(callee := parts[0], Function):
                arguments = dict(zip(callee.params, parts[1:], strict=True))
                new[expr] = substituted(callee.result, arguments)
            else:
                new[expr] = rebuilt(expr, parts)
        return new[function]

    return expression_pass("DefuseOps", 3, defuse)


class _Groups:
    """A value joins its post-dominator, with all that lies between, if the kinds allow it.

    A group is named by its root, which is its last expression and holds its kind and size.
    """

    def __init__(self, function: Function) -> None:
        self.order = list(post_order(function, _open_parts))
        self._kinds = {expr: _kind(expr) for expr in self.order}
        self._sizes = dict.fromkeys(self.order, 1)
        self._joined: dict[Any, Any] = {}
        self._readers: dict[Any, list[Any]] = defaultdict(list)
        for expr in self.order:
            for part in _open_parts(expr):
                self._readers[part].append(expr)

    def root(self, expr: Any) -> Any:
        root = expr
        while root in self._joined:
            root = self._joined[root]
        if root is not expr:
            self._joined[expr] = root
        return root

    def merge(self) -> None:
        dominators = self._post_dominators()
        # Anchors go first, so that they get their epilogues, and the fields of tuples go last.
        for phase in range(3):
            for expr in filter(dominators.__contains__, self.order):
                sink, way = dominators[expr]
                limits = self._limits(phase, self._kinds[expr], way, sink)
                if limits and self.root(expr) is not self.root(sink):
                    self._join(expr, sink, *limits)

    def _limits(self, phase: int, kind: int, way: int, sink: Any) -> tuple[int, int] | None:
        """The hardest kinds that may lie before the sink and at it, or None if it cannot join."""
        injective = (OpPattern.INJECTIVE, OpPattern.INJECTIVE)
        if self._kinds[sink] == OpPattern.TUPLE:
            return injective if phase == 2 and kind <= OpPattern.INJECTIVE else None
        if kind == _ANCHOR and phase == 0 and way == OpPattern.ELEMWISE:
            return OpPattern.BROADCAST, OpPattern.BROADCAST
        if kind <= OpPattern.BROADCAST and phase < 2 and way <= OpPattern.COMM_REDUCE:
            return OpPattern.INJECTIVE, _ANCHOR
        return injective if kind in (OpPattern.INJECTIVE, OpPattern.TUPLE) and phase == 1 else None

    def _join(self, first: Any, sink: Any, limit: int, sink_limit: int) -> None:
        def allows(expr: Any) -> bool:
            return expr is first or self._kinds[self.root(expr)] <= limit

        def onwards(expr: Any) -> Sequence[Any]:
            return self._readers[expr] if expr is not sink and allows(expr) else ()

        target = self.root(sink)
        if self._kinds[target] > sink_limit:
            return
        between = [expr for expr in post_order(first, onwards) if expr is not sink]
        size = sum(self._sizes[expr] for expr in (*between, target))
        if size > _MAX_FUSED or not all(map(allows, between)):
            return
        for root in {self.root(expr) for expr in between} - {target}:
            self._joined[root] = target
            self._sizes[target] += self._sizes[root]
            if self._kinds[root] == _ANCHOR:
                self._kinds[target] = _ANCHOR

    def _post_dominators(self) -> dict[Any, tuple[Any, int]]:
        """Where all the ways from a value first meet, and the hardest kind of step on them."""
        places = {expr: place for place, expr in enumerate(self.order)}
        dominators: dict[Any, tuple[Any, int]] = {}
        for expr in reversed(self.order):
            readers = self._readers[expr]
            if not readers or isinstance(expr, Var) or not is_value(expr):
                continue
            sink, way = readers[0], max(_step(expr, reader) for reader in readers)
            for other in readers:
                while other is not sink and way < OpPattern.OPAQUE:
                    other, sink = sorted((other, sink), key=places.__getitem__)
                    other, further = dominators.get(other, (None, OpPattern.OPAQUE))
                    way = max(way, further)
            if way < OpPattern.OPAQUE:
                dominators[expr] = sink, way
        return dominators


def _open_parts(expr: Any) -> Sequence[Any]:
    if isinstance(expr, Function) and ("Compiler" in expr.attrs or expr.attrs.get("Primitive")):
        return ()
    return parts_of(expr)


def _is_operator_call(expr: Any) -> bool:
    return isinstance(expr, Call) and isinstance(expr.op, tvm.ir.Op)


def _is_tensor(ty: Any) -> bool:
    return isinstance(ty, TensorType)


def _kind(expr: Any) -> int:
    if _is_operator_call(expr):  # the sizes of a dynamic one are known only once its operands are
        return OpPattern.OPAQUE if expr.op.name.startswith("dyn.") else kind_of(expr.op)
    if isinstance(expr, Tuple):
        return OpPattern.TUPLE
    if isinstance(expr, TupleGetItem):
        is_flat = all(map(_is_tensor, expr.tuple_value.checked_type.fields))
        return OpPattern.INJECTIVE if is_flat else OpPattern.OPAQUE
    if isinstance(expr, Constant) and not expr.data.shape and expr.data.dtype in _INLINE_DTYPES:
        return OpPattern.ELEMWISE
    return OpPattern.OPAQUE


def _step(value: Any, reader: Any) -> int:
    """The kind of the step from a value to its reader."""
    kind = _kind(reader)
    if kind == OpPattern.TUPLE:
        return OpPattern.INJECTIVE if _is_tensor(value.checked_type) else OpPattern.OPAQUE
    if kind == OpPattern.BROADCAST and _is_tensor(ty := value.checked_type):
        result = reader.checked_type
        if _is_tensor(result) and ty == TensorType(result.shape, ty.dtype):
            return OpPattern.ELEMWISE
    return kind


def _outlined(function: Function, groups: _Groups) -> Any:
    new: dict[Any, Any] = {}
    params: dict[Any, dict[Any, Var]] = defaultdict(dict)  # of each group, by its argument

    def inside(part: Any, root: Any) -> Any:
        if groups.root(part) is root or not is_value(part):
            return new[part]
        return params[root].setdefault(new[part], Var(f"p{len(params[root])}"))

    for expr in groups.order:
        root, parts = groups.root(expr), _open_parts(expr)
        is_fused = root is not expr or any(groups.root(part) is root for part in parts)
        if not parts:
            new[expr] = expr
        elif _is_operator_call(expr) and expr.op.name == "annotation.stop_fusion":
            new[expr] = new[expr.args[0]]
        elif is_fused or _is_operator_call(expr):
            new[expr] = rebuilt(expr, [inside(part, root) for part in parts])
            if expr is root:
                new[expr] = _called(new[expr], params.pop(root, {}))
        else:
            new[expr] = rebuilt(expr, [new[part] for part in parts])
    return new[function]


def _called(body: Any, params: dict[Any, Var]) -> Call:
    names = [expr.op.name for expr in post_order(body) if isinstance(expr, Call)]
    attrs = {"Primitive": tvm.tirx.IntImm("int32", bool(names))}
    traits = (facts_of(f"relax.{name.removeprefix('relax.')}").traits for name in names)
    if names and all(each & Trait.RESHAPE for each in traits):
        attrs["relay.reshape_only"] = attrs["Primitive"]
    return Call(Function(params.values(), body, attrs=attrs), params)
