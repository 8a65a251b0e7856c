"""The strategies that Relay's own operators start with. Each offers our implementation."""

from collections.abc import Callable
from typing import Any

from tvm import topi

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.strategies import wrappers
from tvm_ascend.relay.strategies.generic_func import GenericFunc, get_native_generic_func
from tvm_ascend.relay.strategies.op_strategy import PLEVEL, OpImplementation, OpStrategy
from tvm_ascend.relay.strategies.schedules import default_schedule
from tvm_ascend.tags import TARGET_KEY


def _conv2d(data: Any, weight: Any, *arguments: Any) -> Any:
    *window, groups, data_layout, kernel_layout, dtype = arguments
    return topi.nn.conv(data, weight, *window, groups, data_layout, kernel_layout, dtype)


# The operators that have a strategy by name, with the same computation in TE if there is one.
_COMPUTES: dict[str, Callable[..., Any] | None] = {
    "nn.dense": wrappers.wrap_compute_dense(topi.nn.dense),
    "nn.matmul": wrappers.wrap_compute_matmul(topi.nn.matmul),
    "nn.batch_matmul": wrappers.wrap_compute_batch_matmul(
        topi.nn.batch_matmul, need_out_dtype=True
    ),
    "nn.conv2d": wrappers.wrap_compute_conv2d(_conv2d, True, True, has_groups=True),
    "nn.softmax": wrappers.wrap_compute_softmax(topi.nn.softmax),
    "nn.fast_softmax": wrappers.wrap_compute_softmax(topi.nn.softmax),
    "nn.log_softmax": wrappers.wrap_compute_softmax(topi.nn.log_softmax),
    "concatenate": wrappers.wrap_compute_concat(topi.concatenate),
    "sort": wrappers.wrap_compute_sort(topi.sort),
    "argsort": wrappers.wrap_compute_argsort(topi.argsort),
    "topk": wrappers.wrap_compute_topk(topi.topk),
    "cumsum": wrappers.wrap_compute_scanop(topi.cumsum),
    "cumprod": wrappers.wrap_compute_scanop(topi.cumprod),
    **dict.fromkeys(("nn.conv1d", "nn.conv3d", "nn.batch_norm", "einsum", "layout_transform")),
    **dict.fromkeys(f"nn.conv{rank}d_transpose" for rank in (1, 2, 3)),
    **dict.fromkeys(("scatter_elements", "scatter_nd", "trilu")),
    **dict.fromkeys(("vision.roi_align", "vision.get_valid_counts", "vision.non_max_suppression")),
}
_SHORT_NAMES = {"vision.non_max_suppression": "nms"}
_NATIVE_NAMES = {"concatenate": "concat"}


def implementation_of(op_name: str) -> OpImplementation:
    def missing(*_arguments: Any) -> Any:
        raise AscendError(f"The built-in {op_name} has kernels, and no compute in TE.")

    compute, schedule = _COMPUTES.get(op_name), wrappers.wrap_topi_schedule(default_schedule)
    name = f"{op_name.rpartition('.')[2]}.generic"
    return OpImplementation(compute or missing, schedule, name, PLEVEL, is_built_in=True)


def _default(op_name: str) -> Callable[..., OpStrategy]:
    def default(_attrs: Any, _inputs: Any, _out_type: Any, _target: Any) -> OpStrategy:
        strategy = OpStrategy()
        strategy.add(implementation_of(op_name))
        return strategy

    return default


def _native(op_name: str) -> GenericFunc:
    name = _NATIVE_NAMES.get(op_name, op_name.rpartition(".")[2])
    function = get_native_generic_func(f"{name}_strategy")
    function.set_default(_DEFAULTS[op_name])
    function.default_key = TARGET_KEY  # so a version for "cpu" is not for the chip
    return function


_DEFAULTS = {op_name: _default(op_name) for op_name in _COMPUTES}
STRATEGIES = {op_name: _native(op_name) for op_name in _COMPUTES}
BY_NAME = {
    f"{_SHORT_NAMES.get(op_name, op_name.rpartition('.')[2])}_strategy": function
    for op_name, function in STRATEGIES.items()
}


def is_changed(op_name: str) -> bool:
    function = STRATEGIES.get(op_name)
    return bool(
        function and (function.dispatch_dict or function.fdefault is not _DEFAULTS[op_name])
    )


def restore(op_name: str) -> None:
    if function := STRATEGIES.get(op_name):
        function.dispatch_dict.clear()
        function.fdefault = _DEFAULTS[op_name]
