"""`AnnotateTarget`: a region of its own for each call, of the first compiler that takes it."""

from collections.abc import Iterable, Sequence
from typing import Any

import tvm
from tvm.ir.transform import Pass

from tvm_ascend.relay.expr import Call, Tuple, TupleGetItem, post_order
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.op.annotation import compiler_begin, compiler_end, is_begin, is_end
from tvm_ascend.relay.op.attributes import support_check
from tvm_ascend.relay.regions import (
    DEFAULT,
    AnnotatedRegionSet,
    is_static,
    open_parts,
    rewritten,
    without_defaults,
)
from tvm_ascend.relay.transform.passes import expression_pass

__all__ = ["AnnotateTarget"]


def AnnotateTarget(targets: str | Iterable[str], include_non_call_ops: bool = True) -> Pass:
    """Put `compiler_begin` and `compiler_end` around each call.

    A compiler takes a call if the operator's attribute "target.NAME" says so, or if it is the call
    of a composite "NAME.anything". The others go to "default". What a compiler other than that has
    already stays with it.

    Args:
        targets: The compilers, of which an earlier one is preferred.
        include_non_call_ops: Whether tuples and their items are annotated too.
    """
    names = [targets] if isinstance(targets, str) else [str(target) for target in targets]

    def annotate(function: Function, _mod: tvm.IRModule) -> Any:
        return _Annotator(names, include_non_call_ops).run(function)

    return expression_pass("AnnotateTarget", 0, annotate)


class _Annotator:
    def __init__(self, targets: Sequence[str], includes_tuples: bool) -> None:
        self._targets, self._includes_tuples = targets, includes_tuples
        self._open: dict[Any, str] = {}  # the new expressions that each reader has to end

    def run(self, function: Function) -> Any:
        plain = without_defaults(function)
        regions = AnnotatedRegionSet(plain)
        # The checks ask for types, which the calls get one after the other, each from its operands.
        calls = (e for e in post_order(plain, open_parts) if isinstance(e, Call) and not regions[e])
        chosen = {call: self._compiler(call) for call in calls}

        def annotate(old: Any, new: Any) -> Any:
            if is_begin(old):
                return self._with_ends(new)
            if regions[old] or (is_static(old) and not isinstance(old, Function)):
                return new
            if isinstance(old, Call):
                return self._enclosed(new, chosen[old])
            if isinstance(old, Tuple | TupleGetItem) and self._includes_tuples:
                sources = set(map(self._source, new.parts))
                return self._enclosed(new, sources.pop() if len(sources) == 1 else DEFAULT)
            return self._with_ends(new)

        return rewritten(plain, annotate)

    def _compiler(self, call: Call) -> str:
        _ = call.checked_type
        for target in self._targets:
            if isinstance(call.op, Function):
                if str(call.op.attrs.get("Composite", "")).startswith(f"{target}."):
                    return target
            elif isinstance(call.op, tvm.ir.Op) and support_check(call.op, target)(call):
                return target
        return DEFAULT

    def _source(self, expr: Any) -> str:
        return str(expr.attrs["compiler"]) if is_end(expr) else self._open.get(expr, DEFAULT)

    def _ended(self, expr: Any) -> Any:
        return compiler_end(expr, self._open[expr]) if expr in self._open else expr

    def _with_ends(self, expr: Any) -> Any:
        parts = open_parts(expr)
        if self._open.keys().isdisjoint(parts):
            return expr
        return expr.with_parts([self._ended(part) for part in parts])

    def _enclosed(self, expr: Any, target: str) -> Any:
        """One that reads no value, such as `zeros`, is left to its readers, as a constant is."""
        if all(map(is_static, expr.parts)):
            return expr
        parts = [p if is_static(p) else compiler_begin(self._ended(p), target) for p in expr.parts]
        enclosed = expr.with_parts(parts)
        self._open[enclosed] = target
        return enclosed
