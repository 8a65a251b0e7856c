"""The pass that stores a float32 model's tensors in float16."""

from collections.abc import Collection, Iterable

import numpy as np
import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError, suggestion
from op_strategies.ops.random_numbers import UNIFORM, uniform_bounds
from op_strategies.prototype import Trait, constant
from relay_passes.ir.flow import Flow
from relay_passes.ir.identity import identify
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import enclosing_nodes, folded_nodes, wide_nodes
from relay_passes.ir.terms import ITEM, OPAQUE, PARAMETER, Term, call, const, flatten, infer, leaf
from relay_passes.precision.addends import detach_addends
from relay_passes.precision.coordinates import decompose_transforms
from relay_passes.precision.kinds import LARGEST, SMALLEST
from relay_passes.precision.masks import clamping, float32_masks
from relay_passes.precision.policy import has_float32, held_in_float32
from relay_passes.report import KEPT_FP32, Decline
from relay_passes.rewrite.rules import Log, flow_pass


def ToFloat16(keep_fp32: Iterable[str] = ()) -> tvm.transform.Pass:
    """Compute in float16, but for the nodes named in `keep_fp32` and those that would break.

    Inputs and outputs keep their dtypes. Example: `ToFloat16(["softmax"])(mod)`
    """
    keep = frozenset([keep_fp32] if isinstance(keep_fp32, str) else keep_fp32)
    return flow_pass(
        "ToFloat16",
        0,
        lambda flow, log, mod: _Conversion(flow, log, mod).run(keep),
        lambda graph: _check_names(graph, keep),
    )


def _check_names(graph: ModuleGraph, keep: Collection[str]) -> None:
    if not keep:
        return
    known: set[str] = set()
    for flow in graph.flows.values():
        borne = flatten(tuple(term.names for term in flow.terms()))
        known.update(folded_nodes(flow.function), flow.folded, borne)
    for name in sorted(set(keep) - known):
        hint = suggestion(name, known)
        raise AscendError(f"keep_fp32 names {name!r}, which is no node of the model.{hint}")


class _Conversion:
    """Retypes the terms in place and in order; a reader that needs another dtype gets a cast."""

    def __init__(self, flow: Flow, log: Log, mod: tvm.IRModule) -> None:
        self._flow = flow
        self._log = log
        self._wide, self._enclosing = wide_nodes(mod), enclosing_nodes(mod)
        self._narrowed: set[Term] = set()
        self._converted: dict[Term, Term] = {}
        self._masks: set[Term] = set()

    def run(self, keep: Collection[str]) -> None:
        detach_addends(self._flow)
        decompose_transforms(self._flow)
        terms = self._flow.terms()
        held = held_in_float32(terms, keep, self._wide)
        self._masks = float32_masks(terms, held)
        calls = {term for term in terms if not term.op.startswith("#") and has_float32(term)}
        for term in terms:
            if term.op == ITEM:
                if term.args[0] in self._narrowed:
                    self._retype(term, term.current())
            elif term in calls and term not in held and self._narrow(term):
                self._log.rewrote("float16", term)
            else:
                if term in calls:
                    reason = held.get(term, "its inputs must be float32")
                    self._log.declined.append(Decline(KEPT_FP32, self._nodes(term, keep), reason))
                for position, arg in enumerate(term.args):
                    if arg in self._narrowed:
                        self._flow.set_arg(term, position, self._convert(arg, "float32"))
        self._remove_idle_casts(calls)

    def _nodes(self, term: Term, keep: Collection[str]) -> tuple[str, ...]:
        """An `If` does not stay in float32 because one node in it does."""
        nodes = term.nodes
        own = tuple(node for node in nodes if node in keep or node not in self._enclosing)
        return own or nodes or (term.label,)

    def _narrow(self, term: Term) -> bool:
        """Give a call float16 inputs, if its operator takes them."""
        if term.op == "astype":
            if term.dtype == "float32":
                term.value = relax.op.astype(term.args[0].expr, "float16")
                self._retype(term, infer(term.value))
            return True
        wide = [position for position, arg in enumerate(term.args) if arg.dtype == "float32"]
        exprs = [arg.expr for arg in term.args]
        for position in wide:
            ty = exprs[position].ty
            exprs[position] = relax.Var("x", _as_float16(ty))
        try:
            value = infer(term.current(exprs, typed=False))
        except InternalError:
            raise
        except (AscendError, RuntimeError, TypeError, ValueError):  # TVM's inference says no
            return False
        for position in wide:
            if term.args[position].is_constant and _clamps(term.args[position]):
                self._log.rewrote("clamp_constant", term)
            self._flow.set_arg(term, position, self._convert(term.args[position], "float16"))
        self._retype(term, value)
        return True

    def _retype(self, term: Term, value: relax.Expr) -> None:
        if _dtypes(value.ty) != _dtypes(term.ty):
            term.retype(value.ty)
            self._narrowed.add(term)
            self._flow.changed = True

    def _convert(self, term: Term, dtype: str) -> Term:
        """The term's value in the other of the two dtypes."""
        if term not in self._converted:
            if term.is_constant:
                converted = leaf(constant(_within_float16(term), "float16"))
            else:
                assert term.scope is not None
                # Right after the value, where it comes before every reader.
                place = (term.scope.result if term.op == PARAMETER else term).after
                limiting = clamping if term in self._masks else _within_interval
                steps = limiting(term) if dtype == "float16" else []
                converted = call(relax.op.astype, (term, *steps)[-1], dtype)
                for step in (*steps, converted):
                    self._flow.insert(step, place, is_dataflow=True)
            self._converted[term] = converted
        return self._converted[term]

    def _remove_idle_casts(self, calls: Collection[Term]) -> None:
        for term in self._flow.terms():
            if term.op == "astype" and term in calls and term.dtype == term.args[0].dtype:
                self._flow.replace({term: term.args[0]}, "it casts float16 to float16")


def _within_interval(term: Term) -> list[Term]:
    """New calls that keep a uniform draw from rounding out of [low, high); none for other terms."""
    if not (term.has(Trait.RANDOM) or term.op == OPAQUE) or term.dtype != "float32":
        return []
    node = identify(term)
    if node.domain or node.op_type not in UNIFORM:
        return []
    low, high = node.attrs.get("low", 0.0), node.attrs.get("high", 1.0)
    if max(-low, high) > LARGEST or (bounds := uniform_bounds(low, high, "float16")) is None:
        return []
    lifted = call(relax.op.maximum, term, const(bounds[0], "float32"))
    return [lifted, call(relax.op.minimum, lifted, const(bounds[1], "float32"))]


def _as_float16(ty: relax.TensorType) -> relax.TensorType:
    if ty.shape is None:
        return relax.TensorType(None, "float16", ty.vdevice, ty.ndim)
    return relax.TensorType(ty.shape, "float16", ty.vdevice)


def _dtypes(ty: tvm.ir.Type) -> list[str]:
    fields = ty.fields if isinstance(ty, tvm.ir.TupleType) else [ty]
    return [str(getattr(field, "dtype", "")) for field in fields]


def _clamps(term: Term) -> bool:
    if term.peak <= LARGEST:
        return False
    return bool((np.isfinite(term.array) & (np.abs(term.array) > LARGEST)).any())


def _within_float16(term: Term) -> np.ndarray:
    array = term.array
    if _clamps(term):
        array = np.where(np.isfinite(array), np.clip(array, -LARGEST, LARGEST), array)
    if array.size == 1 and 0 < abs(array.item()) < SMALLEST:
        array = np.sign(array) * SMALLEST  # an epsilon has to keep a divisor from zero
    return np.asarray(array)
