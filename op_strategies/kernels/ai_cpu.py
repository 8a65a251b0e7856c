"""Serial loops in TIR, for operators that run only on the AI CPU."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tvm
from tvm import relax, te, tirx

from op_strategies.kernels.opaque import opaque
from op_strategies.lang.index import plain
from op_strategies.prototype import Attrs, Defined, TensorDesc

Body: TypeAlias = tirx.Stmt | Sequence[tirx.Stmt]
Infer = Callable[[Sequence[Any], Attrs], TensorDesc | Sequence[TensorDesc]]


def index(value: Any) -> tirx.Expr:
    return tirx.const(value, "int64") if isinstance(value, int) else value.astype("int64")


def _joined(body: Body) -> tirx.Stmt:
    statements = [body] if isinstance(body, tirx.Stmt) else list(body)
    return statements[0] if len(statements) == 1 else tirx.SeqStmt(statements)


def loop(count: Any, body: Callable[[tirx.Var], Body]) -> tirx.Stmt:
    at = tirx.Var("at", "int64")
    is_simple = isinstance(count, int | tirx.IntImm | tirx.Var)
    count = index(count) if is_simple else opaque(index(count))
    return tirx.For(at, index(0), count, tirx.ForKind.SERIAL, _joined(body(at)))


def grid(shape: Sequence[Any], body: Callable[..., Body], *outer: tirx.Var) -> tirx.Stmt:
    """Nested loops over `shape`; `body` takes one index for each axis."""
    if len(outer) == len(shape):
        return _joined(body(*outer))
    return loop(shape[len(outer)], lambda at: grid(shape, body, *outer, at))


def when(condition: tirx.Expr, body: Body, otherwise: Body | None = None) -> tirx.Stmt:
    other = None if otherwise is None else _joined(otherwise)
    return tirx.IfThenElse(opaque(condition), _joined(body), other)


def store(buffer: Any, at: Sequence[Any], value: Any) -> tirx.Stmt:
    value = tirx.const(value, buffer.dtype) if isinstance(value, int | float) else value
    return tirx.BufferStore(buffer, value.astype(buffer.dtype), list(map(index, at)))


def require(condition: tirx.Expr, message: str, kind: str = "AscendError") -> tirx.Stmt:
    """Stops the run with an error of this kind."""
    return tirx.AssertStmt(opaque(condition), tvm.ir.StringImm(kind), [tvm.ir.StringImm(message)])


def lines(shape: Sequence[Any], axis: int, body: Callable[..., Body]) -> tirx.Stmt:
    """`body(at, length)` for each line along `axis`, whose i-th element is at `at(i)`."""
    axis %= len(shape)
    return grid(
        [size for i, size in enumerate(shape) if i != axis],
        lambda *outer: body(lambda i: (*outer[:axis], i, *outer[axis:]), shape[axis]),
    )


def serial(
    infer: Infer,
    code: Callable[..., Body],
    scratch: Callable[[Sequence[Any], Attrs], Sequence[TensorDesc]] = lambda inputs, attrs: (),
) -> Defined:
    """The binding of an operator whose `code(attrs, *inputs, *outputs, *scratch)` is loops."""

    def legalize(builder: relax.BlockBuilder, operands: Sequence[Any], attrs: Attrs) -> relax.Expr:
        def kernel(*tensors: te.Tensor) -> te.Tensor | list[te.Tensor]:
            inputs = [TensorDesc(tuple(map(plain, x.shape)), str(x.dtype)) for x in tensors]
            result = infer(inputs, attrs)
            outputs = [result] if isinstance(result, TensorDesc) else list(result)
            written = [*outputs, *scratch(inputs, attrs)]
            # Buffers of our own have no element offset, which scratch space could not bind.
            before = [tirx.decl_buffer(x.shape, x.dtype) for x in tensors]
            after = [tirx.decl_buffer(tuple(map(index, d.shape)), d.dtype) for d in written]
            results = te.extern(
                [buffer.shape for buffer in after],
                list(tensors),
                lambda ins, outs: _joined(code(attrs, *ins, *outs)),
                dtype=[desc.dtype for desc in written],
                in_buffers=before,
                out_buffers=after,
            )
            listed = results if isinstance(results, list) else [results]
            return listed[0] if isinstance(result, TensorDesc) else listed[: len(outputs)]

        return builder.call_te(kernel, *operands)

    return Defined(infer, legalize)
