"""Declares an element-wise operator from one row of a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from tvm import tirx

from op_strategies.cann.elementwise import ELEMENTWISE
from op_strategies.kernels.vector.pointwise import pointwise_strategy
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Cann, Node, OpDef, Trait
from op_strategies.prototype.axes import broadcasting
from op_strategies.prototype.binding import Binding
from op_strategies.prototype.schema import builtin, schema, stock


def evaluator(function: Callable[..., Any]) -> Callable[[Node, Sequence[Any]], np.ndarray]:
    """An `evaluate` from function(*arrays, **attrs), which sees 16-bit floats as float32."""

    def evaluate(node: Node, arrays: Sequence[Any]) -> np.ndarray:
        wide = [
            a.astype("float32") if a.dtype.name.endswith("float16") else a
            for a in arrays
            if a is not None
        ]
        with np.errstate(all="ignore"):
            result = np.asarray(function(*wide, **node.attrs))
            return result.astype(numpy_dtype(node.output.dtype), copy=False)

    return evaluate


def declare(
    op_type: str,
    binding: Binding | str,
    function: Callable[..., Any],
    formula: Callable[..., tirx.Expr] | None = None,
    dtypes: Sequence[str] = (),
    traits: Trait = Trait.NONE,
    *,
    inputs: str = "X: T",
    result: str | None = None,
    attrs: Mapping[str, Any] = {},
    **fields: Any,
) -> OpDef:
    """`function` takes arrays and `formula` scalars, both followed by the attributes by name.

    `binding` may name an operator in `relax.op` with the same attributes. `inputs` and `attrs` are
    as for `schema`, and `fields` those of `OpDef`. Without a formula it stays on the AI CPU.
    `result` is the output's dtype, if not the input's; "" leaves it to the binding.
    """
    signature = f"{op_type}({inputs}) -> Y{': U' if result else ': T' * (result is None)}"
    return builtin(
        schema(signature, dtypes, [result] * len(dtypes) if result else (), **attrs),
        stock(binding, **{name: name for name in attrs}) if isinstance(binding, str) else binding,
        evaluate=evaluator(function),
        formula=formula and (lambda attrs, *scalars: formula(*scalars, **attrs)),
        strategy=pointwise_strategy if formula else None,
        traits=traits,
        axes=broadcasting,
        slices=formula is not None,
        cann=ELEMENTWISE.get(op_type, Cann()),
        **fields,
    )
