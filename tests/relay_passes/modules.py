"""Building, running and inspecting the small Relax modules that the passes are tested on."""

import numpy as np
import tvm
from tvm import relax

from op_strategies.prototype import array_of, constant, read_call
from relay_passes.ir.names import Origin, origin_of, stamp
from relay_passes.report import recording


def rand(seed, *shape, dtype="float32"):
    return np.asarray(np.random.default_rng(seed).normal(size=shape), dtype)


def const(values, dtype="float32"):
    return constant(values if isinstance(values, np.ndarray) else np.array(values, dtype))


def named(name, call):
    return stamp(call, Origin((name,), (f"{name}:0",)))


def module(body, *inputs):
    """`body(*parameters)` as a module, with one binding for each distinct call."""
    params = [
        relax.Var(f"x{i}", relax.TensorType(x.shape, x.dtype.name) if hasattr(x, "flat") else x)
        for i, x in enumerate(inputs)
    ]
    builder, bound = relax.BlockBuilder(), {}

    def bind(expr):
        if isinstance(expr, tuple):
            return relax.Tuple([bind(field) for field in expr])
        if isinstance(expr, relax.Tuple):
            return bind(tuple(expr.fields))
        if expr not in bound and isinstance(expr, relax.TupleGetItem):
            bound[expr] = builder.emit(relax.TupleGetItem(bind(expr.tuple_value), expr.index))
        if expr not in bound and isinstance(expr, relax.Call):
            args = [bind(arg) for arg in expr.args]
            call = relax.Call(expr.op, args, expr.attrs, expr.ty_args, expr.span)
            bound[expr] = builder.emit(call)
        return bound.get(expr, expr)

    with builder.function("main", params):
        with builder.dataflow():
            result = builder.emit_output(bind(body(*params)))
        builder.emit_func_output(result)
    return builder.get()


def calls(mod):
    found = []

    def visit(expr):
        if isinstance(expr, relax.Call) and isinstance(expr.op, tvm.ir.Op):
            found.append(expr)

    for _, function in mod.functions_items():
        if isinstance(function, relax.Function):
            relax.analysis.post_order_visit(function, visit)
    return found


def ops(mod):
    return [call.op.name.split(".")[-1] for call in calls(mod)]


def nodes(mod):
    return [origin_of(call).nodes for call in calls(mod)]


def apply(passes, mod):
    """The module after the passes, which must be well formed, and the reasons for declining."""
    with recording() as reports:
        result = tvm.transform.Sequential(passes if isinstance(passes, list) else [passes])(mod)
    relax.analysis.well_formed(result)
    return result, " | ".join(d.reason for report in reports for d in report.declined)


def run(mod, *inputs):
    """The results of TVM's own CPU build."""
    machine = relax.VirtualMachine(relax.build(mod, "llvm"), tvm.cpu())
    result = machine["main"](*map(tvm.runtime.tensor, inputs))
    return result.numpy() if hasattr(result, "numpy") else [field.numpy() for field in result]


def interpret(mod, *inputs):
    """As `run`, in NumPy and without a build, for operators whose prototypes can evaluate them."""
    function = mod["main"]
    values = dict(zip(function.params, inputs, strict=True))

    def value(expr):
        if isinstance(expr, relax.Tuple):
            return [value(field) for field in expr.fields]
        if isinstance(expr, relax.Call):
            node, operands = read_call(expr)
            result = node.op.evaluate(node, [None if e is None else value(e) for e in operands])
            return np.asarray(result).astype(node.output.dtype)
        return values[expr] if expr in values else array_of(expr)

    with np.errstate(all="ignore"):
        for block in function.body.blocks:
            for binding in block.bindings:
                values[binding.var] = value(binding.value)
    return value(function.body.body)


def assert_close(actual, expected, tolerance=1e-5):
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, tolerance)
        return
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * float(scale))
