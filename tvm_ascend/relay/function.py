"""Relay's functions: as they were written, or as views of the Relax functions of a module."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tvm
from tvm import relax

from tvm_ascend.prepare.relay_calls import DIALECT, IMPORTED, WRITTEN
from tvm_ascend.relay.depth import nodes_inside
from tvm_ascend.relay.expr import SERVICES, RelayExpr, Var, as_expr
from tvm_ascend.relay.ty import FuncType, relay_type
from tvm_ascend.relay.views import attach, node_of, view_of

__all__ = ["Function", "FunctionWithFields"]


class Function(RelayExpr, relax.Function):
    type_params = ()

    def __init__(
        self,
        params: Iterable[Var],
        body: Any,
        ret_type: Any = None,
        type_params: Any = None,
        attrs: Any = None,
        span: Any = None,
    ) -> None:
        params, body = [as_expr(param) for param in params], as_expr(body)
        ret_ty = relax.AnyType() if ret_type is None else node_of(ret_type)
        given = _plain(attrs or {})
        if given.get(DIALECT) == WRITTEN:
            del given[DIALECT]
        attrs = tvm.ir.DictAttrs(given)
        sequence = relax.SeqExpr([], *nodes_inside(self, [body], [8]))
        node = relax.Function(list(map(node_of, params)), sequence, ret_ty, True, attrs, span)
        self.__dict__.update(params=params, result=body)
        attach(self, node)

    @property
    def is_lowered(self) -> bool:
        """Whether the node is typed Relax."""
        return not self.node.body.ty.is_missing()

    @property
    def params(self) -> list[Var]:
        if "params" not in vars(self):
            self.__dict__["params"] = [view_of(Var, param) for param in self.node.params]
        return list(self.__dict__["params"])

    @functools.cached_property
    def result(self) -> Any:
        return SERVICES.to_relay(self.node.body, self.params)

    @property
    def body(self) -> Any:
        """An imported model keeps Relax's blocks, for TVM's present tools; Relay's take both."""
        if self.is_lowered and self.attrs.get(DIALECT) == IMPORTED:
            return view_of(Blocks, self.node.body, function=self)
        return self.result

    @property
    def ret_type(self) -> Any:
        return None if isinstance(self.ret_ty, relax.AnyType) else relay_type(self.ret_ty)

    @property
    def checked_type(self) -> FuncType:
        function = SERVICES.lower_function(self)
        return FuncType([param.ty for param in function.params], function.ret_ty)

    @property
    def parts(self) -> Sequence[Any]:
        return [*self.params, self.result]

    def with_parts(self, parts: Sequence[Any]) -> "Function":
        ret_type = None if self.is_lowered else self.ret_type
        return Function(parts[:-1], parts[-1], ret_type, None, self.attrs, self.span)

    def with_attr(self, key: str | Mapping[str, Any], value: Any = None) -> "Function":
        return self._like(
            self.node.with_attr(_plain({key: value} if isinstance(key, str) else key))
        )

    def without_attr(self, key: str) -> "Function":
        return self._like(self.node.without_attr(key))

    def _like(self, node: relax.Function) -> "Function":
        known = {k: v for k, v in vars(self).items() if k in ("params", "result", "depth")}
        function: Function = view_of(Function, node, **known)
        return function


def is_closed(function: relax.Function) -> bool:
    """Whether it has been fused or given to a compiler, so that passes leave its body alone."""
    marks = ("Composite", "Primitive", "Compiler", "Codegen", "SkipOptimization")
    return any(function.attrs.get(mark) for mark in marks)


def _plain(attrs: Any) -> dict[str, Any]:
    """Relay took `IntImm("int32", 1)` and 1 as the same value."""
    return {k: v.value if isinstance(v, tvm.tirx.IntImm) else v for k, v in attrs.items()}


class Blocks(relax.SeqExpr):
    """A body in Relax that also answers as the Relay expression for it would."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__["function"].result, name)


def FunctionWithFields(
    function: Function,
    params: Any = None,
    body: Any = None,
    ret_type: Any = None,
    ty_params: Any = None,
    attrs: Any = None,
    virtual_device: Any = None,
    span: Any = None,
) -> Function:
    return Function(
        function.params if params is None else params,
        function.result if body is None else body,
        ret_type,
        attrs=function.attrs if attrs is None else attrs,
    )
