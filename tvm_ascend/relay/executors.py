"""`relay.create_executor`: a Relay function as a Python function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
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

Build = Callable[[tvm.IRModule], Any]
Nesting = list["Nesting"] | None  # of a tuple; None for a tensor


@dataclass(frozen=True)
class Signature:
    """How a function's parameters and result stand for the flat tensors of its library."""

    names: Sequence[str]
    params: Sequence[Nesting]
    result: Nesting

    @classmethod
    def of(cls, function: Function) -> "Signature":
        params = [_nesting(param.ty) for param in function.params]
        return cls(list(input_names(function.node)), params, _nesting(function.ret_ty))

    def ordered(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        rest = self.names[len(args) :]
        if len(args) > len(self.names) or sorted(kwargs) != sorted(rest):
            raise AscendError(
                f"The function takes {self.names}, and is given {len(args)} values "
                f"and the names {list(kwargs)}."
            )
        return [*args, *map(kwargs.get, rest)]

    def arrays(self, values: Sequence[Any], inputs: Sequence[Input]) -> list[np.ndarray]:
        given = zip(self.names, self.params, values, strict=True)
        leaves = [leaf for each in given for leaf in _leaves(*each)]
        return [
            _array(Input(name, spec.dtype, spec.shape), value)
            for (name, value), spec in zip(leaves, inputs, strict=True)
        ]


class Specialisations:
    """A function, compiled at its first use with each set of shapes."""

    def __init__(self, function: Function, mod: tvm.IRModule, build: Build) -> None:
        self.signature = Signature.of(function)
        self._function, self._mod, self._build = function, mod, build
        self._types = [ty for param in function.params for ty in _tensors(param.checked_type)]
        self.inputs = [
            Input("", ty.dtype, tuple(n if isinstance(n, int) else None for n in sizes_of(ty.node)))
            for ty in self._types
        ]
        self._libraries: dict[Any, Any] = {}

    def library(self, shapes: Sequence[tuple[int, ...]] | None = None) -> Any:
        """For these shapes, so that the AI Core can take the calls; else for those declared."""
        types = self._types
        if shapes is not None:
            types = [TensorType(shape, ty.dtype) for shape, ty in zip(shapes, types, strict=True)]
        if (key := tuple(types)) not in self._libraries:
            self._libraries[key] = self._build(self._with_types(types))
        return self._libraries[key]

    def _with_types(self, types: Sequence[TensorType]) -> tvm.IRModule:
        mod, function = self._mod.clone(), self._function
        is_distinct = len(set(self.signature.names)) == len(types)
        if is_distinct and types == [param.checked_type for param in function.params]:
            mod["main"] = function
            return mod
        params = [Var(f"input{index}", ty) for index, ty in enumerate(types)]
        remaining = iter(params)
        values = {p: nested(_nesting(p.ty), remaining, Tuple) for p in function.params}
        mod["main"] = Function(params, substituted(function.result, values))
        return mod


class Executor:
    """`group` makes a tuple of results."""

    def __init__(
        self, mod: tvm.IRModule, device: Any, build: Build, group: Callable[..., Any] = list
    ) -> None:
        self.mod, self.device, self._build, self._group = mod, device or tvm.cpu(), build, group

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
        compiled = Specialisations(function, self.mod, self._build)
        signature = compiled.signature

        def run(*args: Any, **kwargs: Any) -> Any:
            arrays = signature.arrays(signature.ordered(args, kwargs), compiled.inputs)
            library = compiled.library([array.shape for array in arrays])
            outputs = outputs_of(loaded(library, self.device, arrays))
            return nested(signature.result, iter(outputs), self._group)

        return run


def loaded(library: Any, device: Any, arrays: Sequence[np.ndarray]) -> GraphModule:
    module = GraphModule(library["default"](device))
    for index, array in enumerate(arrays):
        module.set_input(index, array)
    return module


def outputs_of(module: GraphModule) -> list[tvm.runtime.Tensor]:
    module.run()
    count = module.get_num_outputs()
    return [tvm.runtime.tensor(module.get_output(index).numpy()) for index in range(count)]


def nested(nesting: Nesting, leaves: Iterator[Any], group: Callable[..., Any]) -> Any:
    return next(leaves) if nesting is None else group([nested(n, leaves, group) for n in nesting])


def _nesting(ty: tvm.ir.Type) -> Nesting:
    return list(map(_nesting, ty.fields)) if isinstance(ty, tvm.ir.TupleType) else None


def _tensors(ty: Any) -> list[TensorType]:
    if isinstance(ty, TupleType):
        return [tensor for field in ty.fields for tensor in _tensors(field)]
    if not isinstance(ty, TensorType):
        raise AscendError(f"A function that is run takes tensors and tuples of them, not {ty}.")
    return [ty]


def _leaves(name: str, nesting: Nesting, value: Any) -> Iterator[tuple[str, Any]]:
    if nesting is None:
        yield name, value
        return
    if not isinstance(value, Sequence) or len(value) != len(nesting):
        raise AscendError(f"Input {name!r} must be a tuple of {len(nesting)}.")
    for field, item in zip(nesting, value, strict=True):
        yield from _leaves(name, field, item)


def _array(spec: Input, value: Any) -> np.ndarray:
    value = value.data if isinstance(value, Constant) else value
    is_numpy = isinstance(value, np.ndarray | np.generic)
    if is_numpy and np.can_cast(value.dtype, spec.dtype, "same_kind"):
        value = value.astype(spec.dtype)
    return spec.array_from(value)
