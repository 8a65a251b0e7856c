"""`relay.vm`, and Relay's side of `tvm.runtime.vm`. Both run what `relay.build` makes."""

import dataclasses
import functools
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tvm
from tvm.runtime.module import BenchmarkResult

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import check_version
from tvm_ascend.hooks.relay_runtime import extend_runtime
from tvm_ascend.relay import backend, build_module, container, executors, nd
from tvm_ascend.relay.executors import Signature, Specialisations
from tvm_ascend.relay.expr import as_expr
from tvm_ascend.relay.graph_executor import GraphModule
from tvm_ascend.relay.library import as_library, is_library, require_library
from tvm_ascend.relay.missing import explaining
from tvm_ascend.runtime.signature import refuse_unknown_names
from tvm_ascend.runtime.variant import Manifest, variants_in

__all__ = ["VMCompiler", "VMExecutor", "compile"]
__getattr__ = explaining("relay.vm", globals())

CODE_VERSION = 1
_MAIN = "main"


class _Saved:
    """The one function of a library, for the shapes that it was compiled for."""

    def __init__(self, root: tvm.runtime.Module) -> None:
        manifest = Manifest.read(root)
        if manifest.signature is None:
            raise AscendError(
                "The library is not from relay.vm.compile. "
                'Run it with graph_executor.GraphModule(lib["default"](device)).'
            )
        self.signature, self.inputs = Signature(**manifest.signature), manifest.inputs
        self._root = root

    def library(self, shapes: Any = None) -> tvm.runtime.Module:
        return self._root


class Executable:
    """`mod` is a library that one of these has exported, loaded again."""

    def __init__(self, mod: tvm.runtime.Module) -> None:
        self.mod = require_library(mod, "relay.vm.compile")
        self._main = _Saved(mod)

    def function(self, name: str) -> _Saved | Specialisations:
        if name != _MAIN:
            raise AscendError(f"A saved executable has only the function 'main', not {name!r}.")
        return self._main

    @property
    def lib(self) -> tvm.runtime.Module:
        return self.mod

    module = lib

    def get_function_params(self, func_name: str) -> list[str]:
        return list(self.function(func_name).signature.names)

    def save(self) -> tuple[bytearray, tvm.runtime.Module]:
        """The code, which only names the library, and the library, which holds all."""
        code = {"version": CODE_VERSION, "graph": Manifest.read(self.mod).graph}
        return bytearray(json.dumps(code).encode()), self.mod

    @staticmethod
    def load_exec(bytecode: bytes | bytearray, lib: tvm.runtime.Module) -> "Executable":
        try:
            code = json.loads(bytecode)
            version, graph = code["version"], code["graph"]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise AscendError(
                "The code is not from tvm-ascend's Executable.save, or is damaged. "
                "If an earlier TVM saved it, compile the model again."
            ) from None
        check_version("The executable's code", version, CODE_VERSION)
        executable = Executable(lib)
        if graph != Manifest.read(lib).graph:
            raise AscendError("The code was saved with another library. Load the two of one save.")
        return executable


class _Compiled(Executable):
    """It still has the program, so it compiles free sizes for each shape that it is given."""

    def __init__(self, source: tvm.IRModule, build: executors.Build) -> None:
        self._source, self._build = source, build
        self._functions: dict[str, Specialisations] = {}
        if all(spec.has_fixed_shape for spec in self.function(_MAIN).inputs):
            self.function(_MAIN).library()

    def function(self, name: str) -> Specialisations:
        if name not in self._functions:
            if name not in self._source:
                raise AscendError(f"The module has no function @{name}.")
            function = as_expr(self._source[name])
            self._functions[name] = Specialisations(function, self._source, self._build)
        return self._functions[name]

    @functools.cached_property
    def mod(self) -> tvm.runtime.Module:
        main = self.function(_MAIN)
        root = main.library().get_lib()
        manifest = dataclasses.replace(Manifest.read(root), signature=vars(main.signature))
        return as_library(manifest.root_module(root.imports[0], variants_in(root)))


class VirtualMachine:
    """What `tvm.runtime.vm.VirtualMachine` gives for one of Relay's executables."""

    def __init__(self, exe: Any, device: Any, memory_cfg: Any = None) -> None:
        self._exe = exe if isinstance(exe, Executable) else Executable(exe)
        self._device = device[0] if isinstance(device, Sequence) and device else device
        if not isinstance(self._device, tvm.runtime.Device):
            raise AscendError(f"A device is needed, such as tvm.cpu(), not {device!r}.")
        self._given: dict[str, dict[int, Any]] = {}
        self._outputs: list[tvm.runtime.Tensor] | None = None
        self._result: Any = None

    def set_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        """Values without a name go to the parameters that are left. Unknown names are ignored."""
        function = self._exe.function(func_name)
        names = function.signature.names
        left = [name for name in names if name not in kwargs]
        if len(args) != len(left):
            raise AscendError(
                f"@{func_name} takes {names}, and is given {len(args)} values "
                f"and the names {list(kwargs)}."
            )
        remaining = iter(args)
        values = [kwargs[name] if name in kwargs else next(remaining) for name in names]
        function.signature.arrays(values, function.inputs)
        self._given[func_name] = dict(enumerate(map(_copied, values)))

    def set_one_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        """Takes a name or position and a value, or one keyword."""
        if (len(args), len(kwargs)) not in ((2, 0), (0, 1)):
            raise AscendError("set_one_input takes one name or position, with its value.")
        key, value = args or kwargs.popitem()
        names = self._exe.get_function_params(func_name)
        if key not in range(len(names)):
            refuse_unknown_names([key], names)
            key = names.index(key)
        self._given.setdefault(func_name, {})[key] = _copied(value)

    def get_input_index(self, input_name: str, func_name: str = _MAIN) -> int:
        """-1 for a name that is no input."""
        names = self._exe.get_function_params(func_name)
        return names.index(input_name) if input_name in names else -1

    def invoke(self, func_name: str, *args: Any, **kwargs: Any) -> Any:
        """The result, a tensor or an `ADT`. Without arguments, the inputs are as last set."""
        self._outputs = None
        self._outputs = executors.outputs_of(self._loaded(func_name, args, kwargs))
        nesting = self._exe.function(func_name).signature.result
        self._result = executors.nested(nesting, iter(self._outputs), container.tuple_object)
        return self._result

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return self.invoke(_MAIN, *args, **kwargs)

    def invoke_stateful(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        self.invoke(func_name, *args, **kwargs)

    def invoke_with_outputs(
        self, func_name: str, input_args: Mapping[str, Any], output_args: Sequence[Any]
    ) -> None:
        """Copies the result's tensors into `output_args`."""
        self.invoke(func_name, **input_args)
        outputs = self._outputs or []
        wanted, given = ([(t.shape, t.dtype) for t in each] for each in (outputs, output_args))
        if wanted != given:
            raise AscendError(f"@{func_name} gives {wanted}, and output_args has {given}.")
        for output, destination in zip(outputs, output_args, strict=True):
            output.copyto(destination)

    def get_outputs(self) -> list[Any]:
        """The fields of the last result, or that result alone."""
        if self._outputs is None:
            raise AscendError("The machine has no outputs yet. Call invoke_stateful first.")
        return list(self._result) if isinstance(self._result, list) else [self._result]

    def benchmark(
        self,
        device: tvm.runtime.Device,
        *args: Any,
        func_name: str = _MAIN,
        repeat: int = 5,
        number: int = 5,
        min_repeat_ms: int | None = None,
        limit_zero_time_iterations: int = 100,
        end_to_end: bool = False,
        cooldown_interval_ms: int = 0,
        repeats_to_cooldown: int = 1,
        **kwargs: Any,
    ) -> BenchmarkResult:
        """As `GraphModule.benchmark`: for an Ascend target, the chip's estimated latency."""
        return self._loaded(func_name, args, kwargs).benchmark(
            device,
            "run",
            repeat,
            number,
            min_repeat_ms,
            limit_zero_time_iterations,
            end_to_end,
            cooldown_interval_ms,
            repeats_to_cooldown,
        )

    def _loaded(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> GraphModule:
        if args or kwargs:
            self.set_input(name, *args, **kwargs)
        function, given = self._exe.function(name), self._given.get(name, {})
        if missing := [n for at, n in enumerate(function.signature.names) if at not in given]:
            raise AscendError(f"Input {missing[0]!r} is missing. Call set_input.")
        arrays = function.signature.arrays([given[at] for at in sorted(given)], function.inputs)
        library = function.library([array.shape for array in arrays])
        return executors.loaded(library, self._device, arrays)


def _copied(value: Any) -> Any:
    """As in Relay, a later change to a NumPy array does not reach the machine."""
    if isinstance(value, list | tuple):
        return list(map(_copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def compile(
    mod: tvm.IRModule,
    target: Any = None,
    target_host: Any = None,
    params: Mapping[str, Any] | None = None,
) -> Executable:
    """Compile a module for `tvm.runtime.vm.VirtualMachine`.

    Sizes given as `relay.Any()` are compiled when they turn up, and so reach the AI Core. What is
    saved serves every size, with the calls on free sizes on the AI CPU.

    Example:
        >>> exe = relay.vm.compile(mod, "ascend")
        >>> y = tvm.runtime.vm.VirtualMachine(exe, tvm.cpu()).run(x).numpy()
    """
    build = build_module.builder(target, target_host)
    return _Compiled(build_module.with_params(mod, params), build)


class VMCompiler:
    """`compile`, in steps."""

    def __init__(self) -> None:
        self._params: dict[str, Any] = {}
        self._executable: Executable | None = None

    def set_params(self, params: Mapping[str, Any]) -> None:
        self._params |= params

    def get_params(self) -> dict[str, tvm.runtime.Tensor]:
        return {name: nd.array(value) for name, value in self._params.items()}

    def lower(self, mod: tvm.IRModule, target: Any = None, target_host: Any = None) -> None:
        self._executable = compile(mod, target, target_host, self._params)

    def codegen(self) -> None:
        """`lower` has generated the code."""
        self.get_exec()

    def get_exec(self) -> Executable:
        if self._executable is None:
            raise AscendError("The compiler has no module yet. Call lower first.")
        return self._executable

    def optimize(
        self,
        mod: tvm.IRModule,
        target: Any = None,
        target_host: Any = None,
        params: Mapping[str, Any] | None = None,
    ) -> tuple[tvm.IRModule, dict[str, tvm.runtime.Tensor]]:
        self.set_params(params or {})
        return build_module.optimize(mod, target, self._params)[0], self.get_params()


class VMExecutor(executors.Executor):
    def __init__(self, mod: tvm.IRModule, device: Any, target: Any) -> None:
        build = build_module.builder(target)
        super().__init__(build_module.with_params(mod), device, build, container.tuple_object)


sys.modules[f"{backend.__name__}.vm"] = vars(backend)["vm"] = sys.modules[__name__]
extend_runtime(
    {"container": container, "ndarray": nd},
    nd.device,
    Executable,
    VirtualMachine,
    lambda exe: isinstance(exe, Executable) or is_library(exe),
)
