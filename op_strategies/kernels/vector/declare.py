"""Declares an element-wise operator from one row of a table."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tvm import relax, tirx

from op_strategies.kernels.vector.pointwise import pointwise_strategy
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Attr, Node, OpDef, Port, Stock
from op_strategies.prototype.binding import Binding
from op_strategies.prototype.registry import builtin


def evaluator(function: Callable[..., Any]) -> Callable[[Node, Sequence[Any]], np.ndarray]:
    """An `evaluate` from function(*arrays, **attrs), which sees 16-bit floats as float32."""

    def evaluate(node: Node, arrays: Sequence[Any]) -> np.ndarray:
        wide = [a.astype("float32") if a.dtype.name.endswith("float16") else a for a in arrays]
        with np.errstate(all="ignore"):
            result = np.asarray(function(*wide, **node.attrs))
            return result.astype(numpy_dtype(node.output.dtype), copy=False)

    return evaluate


def stock(make: Callable[..., relax.Expr], arity: int, attrs: Sequence[Attr]) -> Stock:
    """The binding to the operator that `make` calls, whose attributes have the same names."""
    name = make(*[relax.Var("x")] * arity).op.name
    return Stock(name, make, lambda call: {a.name: getattr(call.attrs, a.name) for a in attrs})


def declare(
    op_type: str,
    binding: Binding | Callable[..., relax.Expr],
    function: Callable[..., Any],
    formula: Callable[..., tirx.Expr] | None = None,
    dtypes: Sequence[str] = (),
    *,
    inputs: Sequence[str] = ("X",),
    result: str | None = None,
    attrs: Sequence[Attr] = (),
    **fields: Any,
) -> OpDef:
    """`function` takes arrays and `formula` scalars, both followed by the attributes by name.

    An operator without a formula stays on the AI CPU. `fields` are those of `OpDef`.
    """
    first, *others = inputs
    return builtin(
        op_type,
        inputs=[Port(first, dtypes), *(Port(name, follow=first) for name in others)],
        outputs=[Port("Y", (result,) * len(dtypes)) if result else Port("Y", follow=first)],
        attrs=attrs,
        binding=binding if isinstance(binding, Binding) else stock(binding, len(inputs), attrs),
        evaluate=evaluator(function),
        formula=formula and (lambda attrs, *scalars: formula(*scalars, **attrs)),
        strategy=pointwise_strategy if formula else None,
        **fields,
    )
