"""`PartitionGraph`: a global function for each region."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tvm
from tvm.ir.transform import Pass

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.analysis import check_constant
from tvm_ascend.relay.expr import Call, GlobalVar, Tuple, Var, as_expr, post_order, rebuilt
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.op.annotation import compiler_end, is_begin, is_end
from tvm_ascend.relay.regions import (
    AnnotatedRegionSet,
    Region,
    is_static,
    open_parts,
    rewritten,
    without_defaults,
)
from tvm_ascend.relay.to_relax import lower_function
from tvm_ascend.relay.transform.passes import relay_functions, relay_pass

__all__ = ["PartitionGraph"]


def PartitionGraph(mod_name: str = "default", bind_constants: bool = True) -> Pass:
    """Move each region into a function `tvmgen_MODULE_COMPILER_FUNCTION_NUMBER`, and call that.

    A global function "relay.ext.COMPILER.optimize" may rewrite each, as the `main` of a module.

    Args:
        mod_name: The `MODULE` in the names.
        bind_constants: Whether a region holds the constants that it reads, or is passed them.
    """

    def partition(mod: tvm.IRModule) -> tvm.IRModule:
        mod = mod.clone()
        for name, function in relay_functions(mod):
            if not any(is_begin(e) or is_end(e) for e in post_order(function, open_parts)):
                continue
            flat = rewritten(without_defaults(function), _flattened)
            typed = as_expr(lower_function(flat, mod))
            mod[name] = _Partitioner(mod, mod_name, name.name_hint, bind_constants).run(typed)
        return mod

    return relay_pass("PartitionGraph", 0, partition, is_canonical=True)


def _flattened(_: Any, expr: Any) -> Any:
    """A region gives the fields of a tuple, so that its results do not nest."""

    def ended(value: Any) -> Any:
        if isinstance(value, Tuple):
            return Tuple(map(ended, value.fields))
        is_outside = is_end(value) or not value.parts
        return value if is_outside else compiler_end(value, expr.attrs["compiler"])

    return ended(expr.args[0]) if is_end(expr) and isinstance(expr.args[0], Tuple) else expr


@dataclass
class _Partitioner:
    mod: tvm.IRModule
    mod_name: str
    function_name: str
    binds_constants: bool

    def run(self, function: Function) -> Any:
        regions = AnnotatedRegionSet(function)
        inputs = {region: _inputs(region, regions) for region in regions}

        def sources(vertex: Any) -> Sequence[Any]:
            if isinstance(vertex, Region):
                return [_source(each) for each in inputs[vertex]]
            return [regions[vertex]] if is_end(vertex) else open_parts(vertex)

        new: dict[Any, Any] = {}
        for vertex in post_order(function, sources):
            if not all(source in new for source in sources(vertex)):
                raise AscendError(
                    f"A region of @{self.function_name} depends on its own result. Split it with "
                    "compiler_end and compiler_begin, or let MergeCompilerRegions form the regions."
                )
            read = [new[source] for source in sources(vertex)]
            if isinstance(vertex, Region):
                new[vertex] = self._called(vertex, dict(zip(inputs[vertex], read, strict=True)))
            elif is_end(vertex):
                new[vertex] = read[0][vertex.args[0]]
            else:
                new[vertex] = rebuilt(vertex, read) if read else vertex
        return lower_function(new[function], self.mod)

    def _called(self, region: Region, inputs: dict[Any, Any]) -> dict[Any, Any]:
        """For each result of the region, its value in the caller."""
        new: dict[Any, Any] = {}
        params: dict[Any, tuple[Var, Any]] = {}
        for entry, value in inputs.items():
            if is_static(entry) or (self.binds_constants and check_constant(value)):
                new[entry] = value
                continue
            param = Var(f"{region.target}_{region.id}_i{len(params)}", entry.checked_type)
            new[entry] = params.setdefault(_unannotated(entry), (param, value))[0]
        results = list(dict.fromkeys(end.args[0] for end in region.rets))
        whole = Tuple(results) if results[1:] else results[0]
        for expr in post_order(whole, lambda expr: () if expr in inputs else open_parts(expr)):
            if expr not in new:
                new[expr] = rebuilt(expr, [new[part] for part in expr.parts])
        name = self._add(Function([param for param, _ in params.values()], new[whole]), region)
        call = Call(name, [value for _, value in params.values()])
        return {result: call[at] if results[1:] else call for at, result in enumerate(results)}

    def _add(self, function: Function, region: Region) -> GlobalVar:
        if optimize := tvm.get_global_func(f"relay.ext.{region.target}.optimize", True):
            function = optimize(tvm.IRModule({"main": function}))["main"]
        words = ("tvmgen", self.mod_name, region.target, self.function_name, str(region.id))
        stem = re.sub("[^0-9A-Za-z]", "_", "_".join(words))
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
        name = GlobalVar(next(name for name in names if name not in self.mod))
        attrs = {"global_symbol": name.name_hint, "Compiler": region.target}
        self.mod[name] = lower_function(
            function.with_attr({**attrs, "Primitive": 1, "Inline": 1}), self.mod
        )
        return name


def _inputs(region: Region, regions: AnnotatedRegionSet) -> list[Any]:
    """Its calls of `compiler_begin`, and what it reads without one, in the order of first use."""

    def is_input(expr: Any) -> bool:
        return is_begin(expr) or is_end(expr) or regions[expr] is not region

    results = Tuple([end.args[0] for end in region.rets])
    order = post_order(results, lambda e: () if e is not results and is_input(e) else e.parts)
    return [expr for expr in order if expr is not results and is_input(expr)]


def _source(entry: Any) -> Any:
    return entry.args[0] if is_begin(entry) else entry


def _unannotated(expr: Any) -> Any:
    while is_begin(expr) or is_end(expr):
        expr = expr.args[0]
    return expr
