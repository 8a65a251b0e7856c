"""`relay.build` and its kin."""

import os
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import tvm
from tvm import relax

import relay_passes
from op_strategies.base import forks
from op_strategies.base.errors import AscendError
from relay_passes.ir.names import input_names
from tvm_ascend.build import build_variant
from tvm_ascend.options import as_target, hosting, options_of
from tvm_ascend.prepare.entry import ENTRY, with_entry
from tvm_ascend.prepare.params import bind_params
from tvm_ascend.relay import graph_json, transform
from tvm_ascend.relay.backend import Executor, Runtime
from tvm_ascend.relay.container import tuple_object
from tvm_ascend.relay.executors import Build
from tvm_ascend.relay.executors import Executor as Evaluator
from tvm_ascend.relay.expr import Constant, as_expr, bind
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.library import as_library
from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.modules import lowered
from tvm_ascend.relay.to_relax import lower_function
from tvm_ascend.relay.transform.config import build_config
from tvm_ascend.runtime.regions import weight_pool
from tvm_ascend.runtime.variant import Manifest

__all__ = [
    "GraphExecutorFactoryModule",
    "bind_params_by_name",
    "build",
    "build_config",
    "create_executor",
    "optimize",
]
__getattr__ = explaining("relay.build_module", globals())

_KINDS = ("graph", "vm", "debug", "aot")
_WITH_ADTS = ("vm", "debug")


class GraphExecutorFactoryModule:
    """`lib["default"](device)` makes the module that a `GraphModule` wraps."""

    def __init__(self, module: tvm.runtime.Module, name: str, graph_json: str = "") -> None:
        self.module = self.lib = as_library(module)
        self.libmod_name, self.graph_json = name, graph_json
        self.params: dict[str, tvm.runtime.Tensor] = {}

    def __getitem__(self, name: str) -> Any:
        return self.module["default" if name == self.libmod_name else name]

    def __iter__(self) -> Iterator[Any]:
        """For `graph, lib, params = relay.build(...)`."""
        return iter((self.graph_json, self.lib, self.params))

    def get_graph_json(self) -> str:
        return self.graph_json

    get_executor_config = get_graph_json

    def get_lib(self) -> tvm.runtime.Module:
        return self.lib

    def get_params(self) -> dict[str, tvm.runtime.Tensor]:
        """None are left to load: the library holds them."""
        return self.params

    def export_library(self, file_name: str | os.PathLike[str], *args: Any, **options: Any) -> None:
        """Write a ".so" or a ".tar", which `tvm.runtime.load_module` reads."""
        self.lib.export_library(file_name, *args, **options)


def chosen_target(given: Any) -> tvm.target.Target:
    """Also reads the forms that TVM has dropped: "llvm -mcpu=x", and several targets."""
    if (given := given or tvm.target.Target.current(allow_none=True)) is None:
        raise AscendError('A target is needed, such as target="ascend".')
    if isinstance(given, dict) and not given.keys() & {"kind", "tag"}:
        given = list(given.values())  # a target for each kind of device
    if isinstance(given, list | tuple):
        return _accelerator(list(map(chosen_target, given)))
    if isinstance(given, str) and " -" in given and not given.startswith("{"):
        kind, *options = shlex.split(given)
        pairs = (option.lstrip("-").partition("=")[::2] for option in options)
        given = {"kind": kind} | {name: _option(name, value) for name, value in pairs}
    return as_target(given)


def _accelerator(targets: list[tvm.target.Target]) -> tvm.target.Target:
    """Of a device and its host. An Ascend build has the host's part in it."""
    devices = [each for each in targets if options_of(each) or each.kind.name != "llvm"] or targets
    if len(set(map(str, devices))) > 1:
        raise AscendError(f"A build is for one device and its host, not for {devices}.")
    return devices[0]


def _option(name: str, value: str) -> Any:
    if name in ("mattr", "keys", "libs"):
        return value.split(",")
    return int(value) if value.isdigit() else value or True


@forks.held_off()
def build(
    ir_mod: tvm.IRModule | relax.Function,
    target: Any = None,
    target_host: str | tvm.target.Target | None = None,
    executor: Executor | None = None,
    runtime: Runtime | None = None,
    workspace_memory_pools: None = None,
    constant_memory_pools: None = None,
    params: Mapping[str, Any] | None = None,
    mod_name: str = "default",
) -> GraphExecutorFactoryModule:
    """Compile a module for the graph executor.

    Args:
        ir_mod: The module, or its main function.
        target: "ascend", "ascend/<soc>", "llvm", or what `tvm_ascend.target` returns.
        params: Values by name for the inputs that are to be constants.
        mod_name: The name under which the library gives the executor.

    Example:
        >>> lib = relay.build(mod, "ascend")
        >>> executor = tvm.contrib.graph_executor.GraphModule(lib["default"](tvm.cpu()))
        >>> executor.run(x=x)
        >>> y = executor.get_output(0).numpy()
    """
    if not isinstance(ir_mod, tvm.IRModule | relax.Function):
        raise AscendError(f"relay.build takes an IRModule, not a {type(ir_mod).__name__}.")
    chosen = getattr(executor, "name", executor or "graph"), getattr(runtime, "name", "cpp")
    if chosen != ("graph", "cpp") or workspace_memory_pools or constant_memory_pools:
        raise AscendError('relay.build offers the executor "graph" on the runtime "cpp" alone.')
    target = chosen_target(target)
    if target_host is not None:
        target = target.with_host(as_target(target_host))
    mod = bind_params(with_entry(ir_mod), params or {})
    target = hosting(target, mod)
    if (options := options_of(target)) is None:
        passes = [relay_passes.SimplifyInference(), relay_passes.FoldConstant()]
        mod = tvm.transform.Sequential(passes)(mod)
    pool = weight_pool()
    variant = build_variant(mod, target, pool)
    soc, precision = (options.soc, options.precision) if options else (None, "origin")
    graph = graph_json.describe_graph(variant, mod[ENTRY].ret_ty, mod_name)
    bound, digest = tuple(params or ()), graph_json.digest(graph)
    manifest = Manifest(variant.inputs, variant.outputs, soc, precision, bound, digest)
    return GraphExecutorFactoryModule(manifest.root_module(pool, [variant]), mod_name, graph)


def bind_params_by_name(func: Function, params: Mapping[str, Any]) -> Function:
    """The function with constants for the parameters that `params` names."""
    func = as_expr(func)
    names = input_names(func.node)
    if repeated := [name for name in params if names.count(name) > 1]:
        raise AscendError(f"Several parameters are called {repeated[0]!r}.")
    values = {
        param: _constant(params[name])
        for name, param in zip(names, func.params, strict=True)
        if name in params
    }
    if not values:
        return func
    bound = bind(func, values)
    result: Function = as_expr(lower_function(bound)) if func.is_lowered else bound
    return result


def _constant(value: Any) -> Constant:
    if isinstance(value, Constant):
        return value
    return Constant(value if isinstance(value, tvm.runtime.Tensor) else tvm.runtime.tensor(value))


def create_executor(
    kind: str = "debug",
    mod: tvm.IRModule | None = None,
    device: tvm.runtime.Device | None = None,
    target: str | tvm.target.Target = "llvm",
    params: Mapping[str, Any] | None = None,
) -> Evaluator:
    """Every kind compiles the function, once for each set of input shapes."""
    if kind not in _KINDS:
        raise AscendError(f"Unknown executor {kind!r}. Choose from {', '.join(_KINDS)}.")
    mod = with_params(tvm.IRModule() if mod is None else mod, params)
    return Evaluator(mod, device, builder(target), tuple_object if kind in _WITH_ADTS else list)


def with_params(mod: Any, params: Mapping[str, Any] | None = None) -> tvm.IRModule:
    """A typed copy of a module, or of a function as `main`, with `params` as constants."""
    if not isinstance(mod, tvm.IRModule | relax.Function):
        raise AscendError(f"An IRModule is needed, not a {type(mod).__name__}.")
    mod = lowered(mod if isinstance(mod, tvm.IRModule) else tvm.IRModule({ENTRY: mod}))
    if params:
        mod[ENTRY] = bind_params_by_name(mod[ENTRY], params)
    return mod


def builder(target: Any, target_host: Any = None) -> Build:
    """For shapes that are known only at a call, which may be outside the user's PassContext."""
    chosen, context = chosen_target(target), tvm.transform.PassContext.current()

    def build_later(mod: tvm.IRModule) -> GraphExecutorFactoryModule:
        if context.same_as(tvm.transform.PassContext.current()):
            return build(mod, chosen, target_host)
        with context:
            return build(mod, chosen, target_host)

    return build_later


def optimize(
    mod: tvm.IRModule | relax.Function, target: Any = None, params: Mapping[str, Any] | None = None
) -> tuple[tvm.IRModule, dict[str, tvm.runtime.Tensor]]:
    """The module simplified, folded and fused, as Relay. Its constants stay inside it."""
    passes = [
        transform.SimplifyInference(),
        transform.EliminateCommonSubexpr(),
        transform.FoldConstant(),
        transform.SimplifyExpr(),
        transform.FoldScaleAxis(),
        transform.FoldConstant(),
        transform.FuseOps(),
    ]
    with chosen_target(target):
        return tvm.transform.Sequential(passes)(with_params(mod, params)), {}
