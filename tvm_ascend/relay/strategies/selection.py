"""Asks an operator's strategy for the implementations of one call, and chooses among them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tvm
from tvm import te, tirx
from tvm.target import Target

from op_strategies.base.errors import AscendError
from op_strategies.prototype.blame import users_code
from tvm_ascend.relay.strategies import built_in
from tvm_ascend.relay.strategies.op_strategy import OpImplementation, OpStrategy
from tvm_ascend.relay.ty import TupleType, dimension

STRATEGY, COMPUTE = "FTVMStrategy", "FTVMCompute"
NEW_OPERATORS: dict[str, Callable[..., Any] | None] = {}  # each with its type relation


def registered(op: tvm.ir.Op, key: str) -> Any:
    return op.get_attr(key) if op.has_attr(key) else None


def has_users_strategy(op: tvm.ir.Op) -> bool:
    """For any target."""
    return bool(registered(op, STRATEGY) or registered(op, COMPUTE) or built_in.is_changed(op.name))


def from_compute(op: tvm.ir.Op, schedule: Any) -> Callable[..., OpStrategy]:
    """The strategy of an operator that has one compute for all targets."""

    def strategy(_attrs: Any, _inputs: Any, _out_type: Any, _target: Any) -> OpStrategy:
        if (compute := registered(op, COMPUTE)) is None:
            raise AscendError(f"{op.name} has a schedule and no compute. Call register_compute.")
        result = OpStrategy()
        result.add_implementation(compute, schedule, getattr(compute, "__name__", op.name))
        return result

    return strategy


def get_valid_implementations(
    op: tvm.ir.Op, attrs: Any, inputs: Sequence[te.Tensor], out_type: Any, target: Any
) -> list[OpImplementation]:
    """Those that the operator's strategy offers for a call, and whose conditions hold."""
    function = registered(op, STRATEGY) or (registered(op, COMPUTE) and from_compute(op, None))
    if not (function := function or built_in.STRATEGIES.get(op.name)):
        return [] if op.name in NEW_OPERATORS else [built_in.implementation_of(op.name)]
    with Target(target) as target, users_code(f"The strategy of {op.name}"):
        strategy = function(attrs, list(inputs), out_type, target)
        if not isinstance(strategy, OpStrategy):
            raise AscendError(f"it returns {strategy!r}, and not a relay.op.OpStrategy.")
        return list(strategy.valid())


def select_implementation(
    op: tvm.ir.Op,
    attrs: Any,
    inputs: Sequence[te.Tensor],
    out_type: Any,
    target: Any,
    use_autotvm: bool = True,
) -> tuple[OpImplementation, list[te.Tensor]]:
    """The implementation that a build takes, and its results. There are no AutoTVM records."""
    use = Use(op, attrs, inputs, out_type, Target(target))
    return use.chosen, use.outputs(use.chosen)


@dataclass(frozen=True, eq=False)
class Use:
    """One call, as a strategy sees it."""

    op: tvm.ir.Op
    attrs: Any
    inputs: Sequence[te.Tensor]
    out_type: Any
    target: Target
    was_float32: bool = False  # so any float16 is the work of a pass

    @functools.cached_property
    def candidates(self) -> list[OpImplementation]:
        """Unless the strategy has placed it, the built-in one is the last."""
        op = self.op
        valid = get_valid_implementations(op, self.attrs, self.inputs, self.out_type, self.target)
        return valid if op.name in NEW_OPERATORS else [*valid, built_in.implementation_of(op.name)]

    @property
    def chosen(self) -> OpImplementation:
        """Of equals, the first."""
        if not self.candidates:
            raise AscendError(
                f"{self.op.name} has no implementation for this call on the target "
                f"{self.target.keys[0]!r}. Give it one with register_compute or register_strategy."
            )
        return max(self.candidates, key=lambda implementation: implementation.plevel)

    def outputs(self, implementation: OpImplementation) -> list[te.Tensor]:
        """Each is a stage of its own, of the type that the call has."""
        is_tuple = isinstance(self.out_type, TupleType)
        types = self.out_type.fields if is_tuple else [self.out_type]
        with self.target, users_code(f"The compute {implementation.name!r} of {self.op.name}"):
            outs = implementation.compute(self.attrs, list(self.inputs), self.out_type)
            outs = list(outs) if isinstance(outs, Sequence) else [outs]
            if len(outs) != len(types) or not all(isinstance(out, te.Tensor) for out in outs):
                raise AscendError(f"it returns {outs!r}, and not {len(types)} TE tensors.")
            results: list[te.Tensor] = []
            for out, ty in zip(outs, types, strict=True):
                results.append(self._as_result(out, ty, [*self.inputs, *results]))
            _check_sources(results, self.inputs)
        return results

    def _as_result(self, out: te.Tensor, ty: Any, taken: Sequence[te.Tensor]) -> te.Tensor:
        # A Python float makes float32 of a float16, which a compute for float32 did not foresee.
        is_promoted = self.was_float32 and (str(out.dtype), ty.dtype) == ("float32", "float16")
        found, wanted = ([dimension(size) for size in each.shape] for each in (out, ty))
        pairs = zip(found, wanted, strict=False)
        differs = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
        if differs or len(found) != len(wanted) or not (str(out.dtype) == ty.dtype or is_promoted):
            given = f"Tensor[({', '.join(map(str, found))}), {out.dtype}]"
            raise AscendError(f"it gives {given}, and the call's type is {ty}.")
        if is_promoted or any(map(out.same_as, taken)):
            return te.compute(out.shape, lambda *at: tirx.Cast(ty.dtype, out(*at)), "result")
        return out


def _check_sources(outputs: Sequence[te.Tensor], inputs: Sequence[te.Tensor]) -> None:
    seen, pending = {tensor.op for tensor in inputs}, [tensor.op for tensor in outputs]
    while pending:
        if (op := pending.pop()) not in seen:
            if isinstance(op, te.PlaceholderOp):
                raise AscendError(f"it reads the placeholder {op.name!r}, which is no input.")
            seen.add(op)
            pending += (tensor.op for tensor in op.input_tensors)
