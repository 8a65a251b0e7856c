"""Makes TVM's CPU code treat NaN and infinity as IEEE 754 says, and sum in float32."""

import contextlib
import math

import ml_dtypes
import tvm
import tvm_ffi
from tvm import relax, s_tir, tirx

from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Trait, facts_of
from relay_passes.ir.conversion import decompose
from relay_passes.ir.flow import Flow
from relay_passes.ir.terms import BIND, CALL, Term

_HALVES = ("float16", "bfloat16")
_SHORT_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32")
_MEANS = {"relax.mean", "relax.variance"} | {
    f"relax.nn.{kind}avg_pool{rank}d" for kind in ("", "adaptive_") for rank in (1, 2, 3)
}
_POSITIONS = {"relax.argmax": relax.op.max, "relax.argmin": relax.op.min}


def legalize_reduction(flow: Flow, term: Term) -> None:
    """As on the AI Core, sums are kept in float32, and the first NaN is the extreme value."""
    if term.op != CALL and (value := _reduction(term.current())) is not None:
        decompose(flow, term, lambda _: value)


def _reduction(call: relax.Call) -> relax.Expr | None:
    if (extreme := _POSITIONS.get(call.op.name)) and "float" in str(call.args[0].ty.dtype):
        x = widened(call.args[0])
        at_extreme = relax.op.equal(x, extreme(x, call.attrs.axis, keepdims=True))
        found = relax.op.logical_or(at_extreme, relax.op.isnan(x)).astype("int32")
        return relax.op.argmax(found, call.attrs.axis, call.attrs.keepdims)
    traits = facts_of(call.op.name).traits
    lacks_dtype = Trait.NO_BFLOAT16 in traits and str(call.args[0].ty.dtype) == "bfloat16"
    if lacks_dtype or (Trait.ACCUMULATES in traits and _is_half(call)):
        wide = relax.Call(call.op, list(map(widened, call.args)), call.attrs)
        return relax.op.astype(wide, call.ty.dtype)
    if call.op.name in _MEANS and str(call.ty.dtype) in _SHORT_INTEGERS:  # their sum may not fit
        wide = relax.Call(call.op, [relax.op.astype(call.args[0], "int64")], call.attrs)
        return relax.op.astype(wide, call.ty.dtype)
    return None


def _is_half(value: relax.Expr) -> bool:
    return isinstance(value.ty, relax.TensorType) and str(value.ty.dtype) in _HALVES


def widened(value: relax.Expr) -> relax.Expr:
    if isinstance(value, relax.Tuple):
        return relax.Tuple(list(map(widened, value.fields)))
    return relax.op.astype(value, "float32") if _is_half(value) else value


def hide_operands(flow: Flow, term: Term) -> None:
    """Gives a constant or repeated operand a variable of its own.

    Where TVM sees them, it takes x - x and x * 0 for 0 and x == x for true, and refuses x / 0.
    """
    read = term.described() if term.nesting is None and term.args[1:] else None
    if read is None or not read[0].op.evaluate or "float" not in read[0].input(0).dtype:
        return
    for position, arg in enumerate(term.args):
        if arg.dtype and (arg.is_constant or arg in term.args[:position]):
            alias = Term(BIND, relax.Var("operand", arg.ty), arg.expr, [arg])
            flow.insert(alias, term, term.is_dataflow)
            flow.set_arg(term, position, alias)


@tvm.transform.module_pass(opt_level=0, name="LegalizeFloatCode")
def LegalizeFloatCode(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
    rules = [
        ((tirx.Max, tirx.Min), _extremum_keeping_nan),
        (tirx.NE, _unequal_to_nan),
        (tirx.Select, _sign_keeping_nan),
        (tvm.ir.Call, _computed_in_float32),
        (s_tir.SBlock, _starting_from_infinity),
    ]
    mod = mod.clone()
    for name, function in mod.functions_items():
        if isinstance(function, tirx.PrimFunc):
            function = function.with_body(tvm_ffi.structural_map(function.body, rules))
            mod[name] = _starting_before_the_loops(function)
    return mod


def _starting_before_the_loops(function: tirx.PrimFunc) -> tirx.PrimFunc:
    """TVM starts a reduction at its first element, so one over nothing would write no result."""
    names: list[str] = []

    def note(block: s_tir.SBlock) -> None:
        extents = (axis.dom.extent for axis in block.iter_vars if axis.iter_type == axis.CommReduce)
        if block.init is not None and not all(
            isinstance(n, tirx.IntImm) and n.value for n in extents
        ):
            names.append(block.name_hint)

    tvm_ffi.structural_walk(function.body, (s_tir.SBlock, note))
    if not names:
        return function
    schedule = s_tir.Schedule(function)
    for name in names:
        with contextlib.suppress(s_tir.ScheduleError):  # a user's TIR may have its own schedule
            block = schedule.get_sblock(name)
            schedule.decompose_reduction(block, schedule.get_loops(block)[0])
    return schedule.mod["main"]


def _is_float(value: tirx.Expr) -> bool:
    return str(value.ty) in (*_HALVES, "float32", "float64")


def _is_nan(value: tirx.Expr) -> tirx.Expr:
    return tirx.isnan(value.astype("float32") if str(value.ty) in _HALVES else value)


def _extremum_keeping_nan(extremum: tirx.Max | tirx.Min) -> tirx.Expr:
    if not _is_float(extremum):
        return extremum
    a, b = extremum.a, extremum.b
    a_wins = tirx.GT(a, b) if isinstance(extremum, tirx.Max) else tirx.LT(a, b)
    return tirx.Select(tirx.Or(a_wins, _is_nan(a)), a, b)


def _unequal_to_nan(test: tirx.NE) -> tirx.Expr:
    return tirx.any(test, _is_nan(test.a), _is_nan(test.b)) if _is_float(test.a) else test


def _sign_keeping_nan(choice: tirx.Select) -> tirx.Expr:
    """TVM writes sign(x) as 1 if 0 < x else -1 if x < 0 else 0."""
    below = choice.false_value
    if not (_is_float(choice) and isinstance(below, tirx.Select)):
        return choice
    if not (isinstance(below.condition, tirx.LT) and below.condition.a.ty == choice.ty):
        return choice
    x = below.condition.a
    one, zero, minus_one = (tirx.FloatImm(str(x.ty), value) for value in (1, 0, -1))
    sign = tirx.Select(tirx.LT(zero, x), one, tirx.Select(tirx.LT(x, zero), minus_one, zero))
    return tirx.Select(_is_nan(x), x, choice) if tvm_ffi.structural_equal(choice, sign) else choice


def _computed_in_float32(call: tvm.ir.Call) -> tirx.Expr:
    """LLVM lacks many of the mathematical functions for 16-bit floats."""
    dtype = str(call.ty)
    if dtype not in _HALVES or {str(argument.ty) for argument in call.args} != {dtype}:
        return call
    arguments = [argument.astype("float32") for argument in call.args]
    return tvm.ir.Call(call.op, arguments, call.attrs, ret_ty="float32").astype(dtype)


def _starting_from_infinity(block: s_tir.SBlock) -> s_tir.SBlock:
    """TVM starts a maximum from the lowest finite number."""

    def widened(start: tirx.FloatImm) -> tirx.FloatImm:
        largest = float(ml_dtypes.finfo(numpy_dtype(str(start.ty))).max)
        if not math.isclose(abs(start.value), largest, rel_tol=1e-6):
            return start
        return tirx.FloatImm(str(start.ty), math.copysign(math.inf, start.value))

    if block.init is None:
        return block
    init = tvm_ffi.structural_map(block.init, (tirx.FloatImm, widened))
    parts = (block.alloc_buffers, block.match_buffers, block.annotations)
    return s_tir.SBlock(
        block.iter_vars, block.reads, block.writes, block.name_hint, block.body, init, *parts
    )
