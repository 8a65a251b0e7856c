"""Relay's expressions: nested, untyped TVM nodes, so that TVM can compare and hash them.

They become Relax, with types, when they enter a module.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relax
from tvm.ir import GlobalVar, SourceName, Span

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Attrs, constant
from tvm_ascend.relay.depth import MAX_SCRIPT_DEPTH, depth_of, nodes_inside
from tvm_ascend.relay.ty import IncompleteType, TensorType, relay_type
from tvm_ascend.relay.views import attach, node_of, stored

__all__ = [
    "Call",
    "Constant",
    "Expr",
    "GlobalVar",
    "If",
    "Let",
    "SourceName",
    "Span",
    "Tuple",
    "TupleGetItem",
    "TupleWrapper",
    "Var",
    "bind",
    "const",
    "var",
]

Expr = tvm.ir.Expr


class _Services:
    """What expressions need from the modules that are built on them. The package fills it in."""

    to_relay: Callable[..., Any]
    infer_type: Callable[[Any], tvm.ir.Type]
    lower_function: Callable[[Any], relax.Function]
    astext: Callable[..., str]
    pretty_print: Callable[[Any], str]


SERVICES = _Services()


def _arithmetic(name: str, reflected: bool = False) -> Any:
    def apply(self: Any, other: Any) -> "Call":
        if isinstance(other, int | float):
            raise TypeError(f'convert "{other}" with `const` first')
        operands = [other, self] if reflected else [self, other]
        return Call(tvm.ir.Op.get(name), operands)

    return apply


class RelayExpr:
    """What every expression can do."""

    node: Any
    known_type: Any = None

    @property
    def parts(self) -> Sequence[Any]:
        """The expressions directly inside, in the order of evaluation."""
        return ()

    def with_parts(self, parts: Sequence[Any]) -> Any:
        return self

    @property
    def checked_type(self) -> Any:
        if self.known_type is None:
            self.known_type = SERVICES.infer_type(self)
        return relay_type(self.known_type)

    def astext(self, show_meta_data: bool = True, annotate: Any = None) -> str:
        return SERVICES.astext(self, show_meta_data, annotate)

    def __str__(self) -> str:
        return SERVICES.pretty_print(self)

    def script(self, *args: Any, **options: Any) -> str:
        """An expression that is too deep for TVM's own printer is shown as Relay's text."""
        is_deep = depth_of(self) > MAX_SCRIPT_DEPTH
        return str(self if is_deep else self.node.script(*args, **options))

    def astype(self, dtype: str) -> "Call":
        return Call(tvm.ir.Op.get("cast"), [self], {"dtype": str(dtype)})

    def __neg__(self) -> "Call":
        return Call(tvm.ir.Op.get("negative"), [self])

    def __call__(self, *args: Any) -> "Call":
        return Call(self, args)

    def __bool__(self) -> bool:
        return True

    __repr__ = __str__
    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", True)
    __lt__, __le__ = _arithmetic("less"), _arithmetic("less_equal")
    __gt__, __ge__ = _arithmetic("greater"), _arithmetic("greater_equal")


def as_expr(value: Any) -> Any:
    """A Relay expression for `value`, which may also be Relax."""
    if isinstance(value, RelayExpr | tvm.ir.Op | GlobalVar):
        return value
    if isinstance(value, TupleWrapper):
        return value.astuple()
    if isinstance(value, Expr):
        return SERVICES.to_relay(value)
    raise AscendError(
        f"A Relay expression is needed, not {type(value).__name__}. relay.const makes one."
    )


class Var(RelayExpr, tvm.ir.Var):
    def __init__(self, name_hint: str, type_annotation: Any = None, span: Any = None) -> None:
        ty = IncompleteType() if type_annotation is None else type_annotation
        attach(self, tvm.ir.Var(name_hint, node_of(ty), span))

    @property
    def name_hint(self) -> str:
        return str(self.name)

    @property
    def type_annotation(self) -> Any:
        return None if isinstance(self.ty, relax.AnyType) else relay_type(self.ty)

    def __getitem__(self, index: int) -> "TupleGetItem":
        return TupleGetItem(self, index)


class Constant(RelayExpr, tvm.ir.GenericConst):
    def __init__(self, data: tvm.runtime.Tensor, span: Any = None) -> None:
        attach(self, relax.const(data))

    @property
    def data(self) -> tvm.runtime.Tensor:
        return self.value


class CallAttrs(Attrs):
    """The attributes of a call, as `attrs.axis` or `attrs["axis"]`."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(values)  # with lists as lists

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["_values"][name]
        except KeyError:
            raise AttributeError(f"The call has no attribute {name!r}.") from None

    def __repr__(self) -> str:
        return repr(self._values)

    get_int = get_str = get_int_tuple = Attrs.__getitem__


class Call(RelayExpr, tvm.ir.Call):
    """`op` is an operator of Relay, a function, or an operator of Relax that Relay lacks."""

    op, args, attrs = stored("op"), stored("args"), stored("attrs")

    def __init__(
        self,
        op: Any,
        args: Iterable[Any],
        attrs: Any = None,
        type_args: Any = None,
        span: Any = None,
    ) -> None:
        op, args = as_expr(op), [as_expr(arg) for arg in args]
        node_attrs = attrs
        if isinstance(attrs, Mapping):
            attrs = CallAttrs(attrs) if attrs else None
            node_attrs = attrs and tvm.ir.DictAttrs(dict(attrs))
        is_relax = isinstance(op, tvm.ir.Op) and op.name.startswith("relax.")
        types = type_args if is_relax else None
        self.__dict__.update(op=op, args=args, attrs=attrs)
        callee, *operands = nodes_inside(self, [op, *args])
        attach(self, tvm.ir.Call(callee, operands, node_attrs, types, span))

    @property
    def type_args(self) -> list[Any]:
        return list(self.ty_args) or [arg.checked_type for arg in self.args]

    @property
    def parts(self) -> Sequence[Any]:
        return [self.op, *self.args]

    def with_parts(self, parts: Sequence[Any]) -> "Call":
        return Call(parts[0], parts[1:], self.attrs, list(self.ty_args), self.span)

    def __getitem__(self, index: int) -> "TupleGetItem":
        return TupleGetItem(self, index)


class Tuple(RelayExpr, tvm.ir.Tuple):
    fields = parts = stored("fields")

    def __init__(self, fields: Iterable[Any], span: Any = None) -> None:
        self.__dict__["fields"] = [as_expr(field) for field in fields]
        attach(self, tvm.ir.Tuple(nodes_inside(self, self.fields), span))

    def with_parts(self, parts: Sequence[Any]) -> "Tuple":
        return Tuple(parts, self.span)


class TupleGetItem(RelayExpr, tvm.ir.TupleGetItem):
    tuple_value = stored("tuple_value")

    def __init__(self, tuple_value: Any, index: int, span: Any = None) -> None:
        whole = self.__dict__["tuple_value"] = as_expr(tuple_value)
        if isinstance(whole, Tuple) and not 0 <= index < len(whole):
            raise AscendError(f"A tuple of {len(whole)} has no item {index}.")
        attach(self, tvm.ir.TupleGetItem(*nodes_inside(self, [whole]), index, span))

    @property
    def parts(self) -> Sequence[Any]:
        return [self.tuple_value]

    def with_parts(self, parts: Sequence[Any]) -> "TupleGetItem":
        return TupleGetItem(parts[0], self.index, self.span)


class If(RelayExpr, relax.If):
    cond, true_branch, false_branch = map(stored, ("cond", "true_branch", "false_branch"))

    def __init__(self, cond: Any, true_branch: Any, false_branch: Any, span: Any = None) -> None:
        parts = map(as_expr, (cond, true_branch, false_branch))
        self.__dict__.update(zip(("cond", "true_branch", "false_branch"), parts, strict=True))
        attach(self, relax.If(*nodes_inside(self, self.parts, (1, 5, 5)), span))

    @property
    def parts(self) -> Sequence[Any]:
        return [self.cond, self.true_branch, self.false_branch]

    def with_parts(self, parts: Sequence[Any]) -> "If":
        return If(parts[0], parts[1], parts[2], self.span)


class Let(RelayExpr, relax.SeqExpr):
    var, value, body = map(stored, ("var", "value", "body"))

    def __init__(self, variable: Var, value: Any, body: Any, span: Any = None) -> None:
        self.__dict__.update(var=as_expr(variable), value=as_expr(value), body=as_expr(body))
        value, variable, body = nodes_inside(self, self.parts, (10, 1, 5))
        block = relax.BindingBlock([relax.VarBinding(variable, value)])
        attach(self, relax.SeqExpr([block], body, span))

    @property
    def parts(self) -> Sequence[Any]:
        return [self.value, self.var, self.body]

    def with_parts(self, parts: Sequence[Any]) -> "Let":
        return Let(parts[1], parts[0], parts[2], self.span)


class Leaf(RelayExpr, tvm.ir.Expr):
    """An operand that only Relax has: a shape, a number or the name of a packed function."""


class TupleWrapper:
    """The results of an operator that has several."""

    def __init__(self, tuple_value: Any, size: int) -> None:
        self.tuple_value, self.size = tuple_value, size

    def astuple(self) -> Any:
        return self.tuple_value

    def astext(self) -> str:
        return str(self.tuple_value.astext())

    def __getitem__(self, index: int) -> TupleGetItem:
        if not -self.size <= index < self.size:
            raise IndexError("Tuple index out of range")
        return TupleGetItem(self.tuple_value, index % self.size)

    def __iter__(self) -> Iterator[TupleGetItem]:
        return (self[index] for index in range(self.size))

    def __len__(self) -> int:
        return self.size


def var(
    name_hint: str,
    type_annotation: Any = None,
    shape: Any = None,
    dtype: str = "float32",
    span: Any = None,
) -> Var:
    """With neither a type nor a shape, the operator that takes the variable decides its type."""
    if type_annotation is not None and shape is not None:
        raise AscendError("relay.var takes type_annotation or shape, not both.")
    if shape is not None:
        type_annotation = TensorType(shape, dtype)
    elif isinstance(type_annotation, str):
        type_annotation = TensorType((), type_annotation)
    return Var(name_hint, type_annotation, span)


def const(value: Any, dtype: Any = None, span: Any = None) -> Constant:
    """Without `dtype`, 64-bit numbers and NumPy arrays are narrowed to 32 bits."""
    if isinstance(value, tvm.runtime.Tensor):
        return Constant(value)
    array = np.asarray(value.value if isinstance(value, tvm.tirx.IntImm) else value)
    if array.dtype.kind in "OUS":
        raise AscendError(f"relay.const takes numbers, not {type(value).__name__}.")
    dtype = dtype or {"int64": "int32", "float64": "float32"}.get(array.dtype.name, array.dtype)
    return Constant(constant(array.astype(numpy_dtype(str(np.dtype(dtype))))).value)


def parts_of(expr: Any) -> Sequence[Any]:
    return expr.parts if isinstance(expr, RelayExpr) else ()


def post_order(root: Any, parts: Callable[[Any], Sequence[Any]] = parts_of) -> Iterator[Any]:
    """Each expression once, after its parts. A loop, since programs nest thousands deep."""
    seen = {root}
    pending = [(root, iter(parts(root)))]
    while pending:
        for part in pending[-1][1]:
            if part not in seen:
                seen.add(part)
                pending.append((part, iter(parts(part))))
                break
        else:
            yield pending.pop()[0]


def all_vars(expr: Any) -> list[Var]:
    return [part for part in post_order(as_expr(expr)) if isinstance(part, Var)]


def bound_vars(expr: Any) -> list[Var]:
    bound: set[Var] = set()
    for part in post_order(as_expr(expr)):
        if isinstance(part, relax.Function | Let):
            bound.update([part.var] if isinstance(part, Let) else part.params)
    return [var for var in all_vars(expr) if var in bound]


def free_vars(expr: Any) -> list[Var]:
    """In the order of their first use."""
    bound = set(bound_vars(expr))
    return [var for var in all_vars(expr) if var not in bound]


def rebuilt(expr: Any, parts: Sequence[Any]) -> Any:
    """`expr` itself if these are its parts already."""
    same = all(old.same_as(new) for old, new in zip(parts_of(expr), parts, strict=True))
    return expr if same else expr.with_parts(parts)


def substituted(root: Any, values: Mapping[Any, Any]) -> Any:
    new = dict(values)
    for expr in post_order(root):
        if expr not in new:
            new[expr] = rebuilt(expr, [new[part] for part in parts_of(expr)])
    return new[root]


def bind(expr: Any, binds: Mapping[Var, Any]) -> Any:
    """Replace variables. A function loses the parameters that are replaced."""
    expr, binds = as_expr(expr), {var: as_expr(value) for var, value in binds.items()}
    if not isinstance(expr, relax.Function):
        return substituted(expr, binds)
    body = substituted(expr.result, binds)
    kept = [param for param in expr.params if param not in binds]
    declared = set(expr.params)
    added = [var for var in free_vars(body) if var not in declared]
    return expr.with_parts([*kept, *added, body])
