"""`tvm.contrib.graph_executor`: runs what `relay.build` made, here or over RPC."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tvm
from tvm.runtime import load_param_dict
from tvm.runtime.module import BenchmarkResult

from op_strategies.base import forks
from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from tvm_ascend.relay.graph_json import digest
from tvm_ascend.relay.library import require_library
from tvm_ascend.relay.missing import explaining
from tvm_ascend.runtime.latency import format_latency
from tvm_ascend.runtime.overflow import warn_of_overflow
from tvm_ascend.runtime.profile import Profile, profile_launches
from tvm_ascend.runtime.signature import Input, refuse_unknown_names
from tvm_ascend.runtime.variant import MAX_TRACED_STEPS, Manifest, launches_of

__all__ = ["GraphModule", "create"]
__getattr__ = explaining("contrib.graph_executor", globals())


class _Benchmark(BenchmarkResult):
    def __init__(self, results: Sequence[float], source: str) -> None:
        super().__init__(results)
        self.source = source

    def __str__(self) -> str:
        return f"{self.source}.\n{super().__str__()}"

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, source={self.source!r})"


class _Estimate(_Benchmark):
    """TVM's table would give one figure five times, to four places."""

    def __init__(self, profile: Profile, repeat: int) -> None:
        source = f"Estimated latency on Ascend {profile.soc}, not the simulator's own time"
        super().__init__([profile.latency_us * 1e-6] * repeat, source)
        self.latency_us, self.range_us = profile.latency_us, profile.range_us
        self.range_basis = profile.range_basis

    def __str__(self) -> str:
        return f"{self.source}:\n{format_latency(self)}\nThe range comes from {self.range_basis}."

    def __repr__(self) -> str:
        return f"<{' '.join(str(self).splitlines()[:2])}>"


class GraphModule:
    """Wraps `lib["default"](device)`. It holds inputs and outputs, so each thread needs its own."""

    def __init__(self, module: tvm.runtime.Module) -> None:
        self.module = module
        self._manifest = Manifest.read(module)
        self._inputs = {spec.name: spec for spec in self._manifest.inputs}
        self._device = module["empty_tensor"]().device
        self._borrowed_inputs: dict[str, tvm.runtime.Tensor] = {}
        self._borrowed_outputs: dict[str | int, tvm.runtime.Tensor] = {}

    def __getitem__(self, name: str) -> Any:
        return self.module[name]

    def set_input(self, key: str | int | None = None, value: Any = None, **params: Any) -> None:
        """Copy in one input, by name or position, or several. Those bound at build are ignored."""
        bound = set(self._manifest.bound) - self._inputs.keys()
        given: dict[Any, Any] = {name: v for name, v in params.items() if name not in bound}
        for name, array in (given if key is None else {key: value, **given}).items():
            spec = self._input(name)
            tensor = tvm.runtime.tensor(spec.array_from(_narrowed(array, spec)), self._device)
            self.module["set_input"](spec.name, tensor)
            self._borrowed_inputs.pop(spec.name, None)

    @forks.held_off()
    def run(self, **inputs: Any) -> None:
        self.set_input(None, None, **inputs)
        self.set_input_zero_copy(None, None, **self._borrowed_inputs)
        warning = self.module["run"]()
        if warning and self.module.kind == "rpc":
            warn_of_overflow(warning)
        for key, tensor in self._borrowed_outputs.items():
            self.get_output(key, tensor)

    def get_input(self, index: str | int, out: Any = None) -> tvm.runtime.Tensor:
        return _delivered(self.module["get_input"](index), out)

    def get_output(self, index: str | int, out: Any = None) -> tvm.runtime.Tensor:
        return _delivered(self.module["get_output"](index), out)

    def get_num_inputs(self) -> int:
        return len(self._inputs)

    def get_num_outputs(self) -> int:
        return len(self._manifest.outputs)

    def get_input_index(self, name: str) -> int:
        """-1 for a name that is no input."""
        return list(self._inputs).index(name) if name in self._inputs else -1

    def get_input_info(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The shape and the dtype of each input."""
        specs = self._inputs.values()
        return {spec.name: spec.shape for spec in specs}, {spec.name: spec.dtype for spec in specs}

    def set_input_zero_copy(self, key: Any = None, value: Any = None, **params: Any) -> None:
        """Each run reads these tensors as they are then."""
        given = params if key is None else {key: value, **params}
        for name, tensor in given.items():
            self.set_input(name, tensor)
            self._borrowed_inputs[self._input(name).name] = tensor

    def set_output_zero_copy(self, key: str | int, value: tvm.runtime.Tensor) -> None:
        """Each run writes that output into `value`."""
        if key not in (*self._manifest.outputs, *range(self.get_num_outputs())):
            raise AscendError(f"The model has no output {key!r}.")
        self._borrowed_outputs[key] = value

    def load_params(self, params_bytes: bytes) -> None:
        """Set inputs from what `relay.save_param_dict` wrote. Other names are ignored."""
        params = _params_in(params_bytes)
        self.set_input(None, None, **{n: v for n, v in params.items() if n in self._inputs})

    def share_params(self, other: "GraphModule", params_bytes: bytes) -> None:
        """Take from `other` its values of the inputs that `params_bytes` names."""
        for name in _params_in(params_bytes).keys() & self._inputs.keys():
            self.set_input(name, other.get_input(name))

    def benchmark(
        self,
        device: tvm.runtime.Device,
        func_name: str = "run",
        repeat: int = 5,
        number: int = 5,
        min_repeat_ms: int | None = None,
        limit_zero_time_iterations: int = 100,
        end_to_end: bool = False,
        cooldown_interval_ms: int = 0,
        repeats_to_cooldown: int = 1,
        **inputs: Any,
    ) -> BenchmarkResult:
        """The chip's estimated latency for an Ascend target; for another, the measured time.

        The result says which, in `source` and when printed. An estimate also has `range_us`.
        """
        self.set_input(None, None, **inputs)
        for name in self._inputs:
            self.get_input(name)  # one that was never set becomes zeros
        if (soc := self._manifest.soc) is not None:
            launches = launches_of(*json.loads(self.module["describe_run"](MAX_TRACED_STEPS + 1)))
            assert launches is not None
            return _Estimate(profile_launches(launches, soc=soc), repeat)
        timer = self.module.time_evaluator(
            func_name,
            device,
            number=number,
            repeat=repeat,
            min_repeat_ms=min_repeat_ms or 0,
            limit_zero_time_iterations=limit_zero_time_iterations,
            cooldown_interval_ms=cooldown_interval_ms,
            repeats_to_cooldown=repeats_to_cooldown,
        )
        return _Benchmark(timer().results, "Time measured on the CPU that ran the model")

    def _input(self, key: str | int) -> Input:
        if isinstance(key, str):
            refuse_unknown_names([key], self._inputs)
            return self._inputs[key]
        if key not in range(len(self._inputs)):
            raise AscendError(f"The model has no input {key!r}: it has {len(self._inputs)}.")
        return self._manifest.inputs[key]


def create(graph_json_str: str, libmod: tvm.runtime.Module, device: Any) -> GraphModule:
    """The executor for the graph and the library of `graph, lib, params = relay.build(...)`."""
    libmod = require_library(getattr(libmod, "__dict__", {}).get("lib", libmod), "relay.build")
    try:
        found = digest(graph_json_str)
    except (ValueError, TypeError, RecursionError) as error:
        raise AscendError(f"The graph must be the text of its JSON: {error}.") from None
    if found != Manifest.read(libmod).graph:
        raise AscendError(
            "The graph's JSON does not belong to this library. Give the two from one relay.build, "
            'unedited, or run the library alone with GraphModule(lib["default"](device)).'
        )
    return GraphModule(libmod["default"](*(device if isinstance(device, Sequence) else [device])))


def _narrowed(value: Any, spec: Input) -> Any:
    """Relay's scripts count on NumPy's default float64 and int64 being narrowed for them."""
    dtype = numpy_dtype(spec.dtype)
    if isinstance(value, np.ndarray) and value.itemsize == 8 and value.dtype.kind == dtype.kind:
        narrowed = value.astype(dtype)
        return narrowed if dtype.kind == "f" or np.array_equal(narrowed, value) else value
    return value


def _params_in(data: bytes) -> dict[str, tvm.runtime.Tensor]:
    try:
        return dict(load_param_dict(data))
    except (RuntimeError, ValueError, TypeError):
        raise AscendError("The bytes are not from relay.save_param_dict, or are cut off.") from None


def _delivered(tensor: tvm.runtime.Tensor, out: tvm.runtime.Tensor | None) -> tvm.runtime.Tensor:
    return tensor if out is None else tensor.copyto(out)
