"""`relay.create_executor`: a Relay function as a Python function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tvm

from op_strategies.base.errors import AscendError
from relay_passes.ir.names import input_names
from tvm_ascend.relay.expr import Constant, GlobalVar, Tuple, Var, as_expr, substituted
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.graph_executor import GraphModule
from tvm_ascend.relay.modules import as_function
from tvm_ascend.relay.to_relax import lower_function
from tvm_ascend.relay.ty import TensorType, TupleType, sizes_of
from tvm_ascend.runtime.signature import Input


class Executor:
    def __init__(self, mod: tvm.IRModule, device: Any, build: Callable[..., Any]) -> None:
        self.mod, self.device, self._build = mod, device or tvm.cpu(), build

    def evaluate(self, expr: Any = None, binds: Mapping[Var, Any] | None = None) -> Any:
        """A Python function for a Relay function (`main` by default); else the value itself."""
        if expr is None or isinstance(expr, GlobalVar):
            if (name := "main" if expr is None else expr.name_hint) not in self.mod:
                raise AscendError(f"The executor's module has no function @{name}.")
            expr = self.mod[name]
        expr = substituted(as_expr(expr), binds) if binds else as_expr(expr)
        run = self._runner(as_expr(lower_function(as_function(expr), self.mod)))
        return run if isinstance(expr, Function) else run()

    def _runner(self, function: Function) -> Callable[..., Any]:
        names = input_names(function.node)
        modules: dict[Any, GraphModule] = {}

        def run(*args: Any, **kwargs: Any) -> Any:
            rest = names[len(args) :]
            if len(args) > len(names) or sorted(kwargs) != sorted(rest):
                raise AscendError(
                    f"The function takes {names}, and is given {len(args)} values "
                    f"and the names {list(kwargs)}."
                )
            given = zip(names, function.params, [*args, *map(kwargs.get, rest)], strict=True)
            arrays = [a for name, p, value in given for a in _arrays(name, p.checked_type, value)]
            shapes = tuple(array.shape for array in arrays)
            if shapes not in modules:
                library = self._build(_specialised(function, arrays, self.mod))
                modules[shapes] = GraphModule(library["default"](self.device))
            module = modules[shapes]
            for index, array in enumerate(arrays):
                module.set_input(index, array)
            module.run()
            outputs = (module.get_output(index) for index in range(module.get_num_outputs()))
            return _nested(function.ret_ty, (tvm.runtime.tensor(t.numpy()) for t in outputs))

        return run


def _arrays(name: str, ty: Any, value: Any) -> Iterator[np.ndarray]:
    if isinstance(ty, TupleType):
        if not isinstance(value, Sequence) or len(value) != len(ty.fields):
            raise AscendError(f"Input {name!r} must be a tuple: {ty}.")
        for field, item in zip(ty.fields, value, strict=True):
            yield from _arrays(name, field, item)
        return
    value = value.data if isinstance(value, Constant) else value
    if isinstance(value, np.ndarray | np.generic) and np.can_cast(
        value.dtype, ty.dtype, "same_kind"
    ):
        value = value.astype(ty.dtype)
    sizes = tuple(size if isinstance(size, int) else None for size in sizes_of(ty.node))
    yield Input(name, ty.dtype, sizes).array_from(value)


def _specialised(function: Function, arrays: Sequence[Any], mod: tvm.IRModule) -> tvm.IRModule:
    """With the arrays' own shapes in place of free ones, so that the AI Core can take the calls."""
    mod = mod.clone()
    params = [
        Var(f"input{index}", TensorType(array.shape, array.dtype.name))
        for index, array in enumerate(arrays)
    ]
    is_distinct = len(set(input_names(function.node))) == len(params)
    if is_distinct and [p.checked_type for p in params] == [
        p.checked_type for p in function.params
    ]:
        mod["main"] = function
        return mod
    remaining = iter(params)
    values = {param: _nested(param.ty, remaining, Tuple) for param in function.params}
    mod["main"] = Function(params, substituted(function.result, values))
    return mod


def _nested(ty: tvm.ir.Type, leaves: Iterator[Any], group: Callable[..., Any] = list) -> Any:
    if isinstance(ty, tvm.ir.TupleType):
        return group([_nested(field, leaves, group) for field in ty.fields])
    return next(leaves)
