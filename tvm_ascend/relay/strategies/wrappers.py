"""Functions with TOPI's arguments, as computes and schedules with Relay's."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tvm import te
from tvm.topi.utils import get_const_tuple

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.strategies.op_strategy import TirSchedule

Function = Callable[..., Any]
# They ask for one or two more arguments, which say that no tuner has changed the weights' layout.
_LAYOUTS: dict[str, list[Any]] = {
    "need_auto_scheduler_layout": [""],
    "need_meta_schedule_layout": ["", None],
}


def wrap_topi_schedule(topi_schedule: Function) -> Function:
    """For `topi_schedule(outs)`."""

    def schedule(_attrs: Any, outs: Sequence[te.Tensor], target: Any) -> Any:
        with target:
            return topi_schedule(outs)

    return functools.wraps(topi_schedule)(schedule)


def wrap_tir_schedule(schedule: Function, tiling: Function = lambda workload: None) -> TirSchedule:
    """For `schedule(sch, workload, tiling)` and its tiling function, as in docs/kernels.md."""
    return TirSchedule(schedule, tiling)


def _wrapper(arguments: Function, *flags: str) -> Function:
    """`arguments(attrs, inputs, out_type, *flags)` lists those of TOPI's function."""

    def wrap(topi_compute: Function, *given: bool, **named: bool) -> Function:
        if len(given) > len(flags) or named.keys() - set(flags):
            raise AscendError(f"This wrapper takes a compute and the options {list(flags)}.")
        chosen = dict.fromkeys(flags, False) | dict(zip(flags, given, strict=False)) | named
        last = next((more for flag, more in _LAYOUTS.items() if chosen.get(flag)), [])
        own = [value for flag, value in chosen.items() if flag not in _LAYOUTS]

        def compute(attrs: Any, inputs: Sequence[te.Tensor], out_type: Any) -> list[te.Tensor]:
            outs = topi_compute(*arguments(attrs, inputs, out_type, *own), *last)
            return list(outs) if isinstance(outs, Sequence) else [outs]

        return functools.wraps(topi_compute)(compute)

    return wrap


def _passing(*names: str) -> Function:
    """For a function of the inputs, and then of these attributes."""
    return _wrapper(lambda attrs, inputs, _: [*inputs, *(attrs[name] for name in names)])


def _dtype(attrs: Any, inputs: Sequence[te.Tensor]) -> str:
    return str(inputs[0].dtype if attrs.out_dtype in ("", "same") else attrs.out_dtype)


def _conv(attrs: Any, inputs: Sequence[te.Tensor], **extra: bool) -> list[Any]:
    window = (tuple(attrs[name]) for name in ("strides", "padding", "dilation"))
    more = (attrs[name] for name, is_wanted in extra.items() if is_wanted)
    return [*inputs, *window, *more, _dtype(attrs, inputs)]


def _conv2d(
    attrs: Any, inputs: Any, _: Any, data: bool, kernel: bool, out: bool, groups: bool
) -> Any:
    return _conv(
        attrs, inputs, groups=groups, data_layout=data, kernel_layout=kernel, out_layout=out
    )


def _transposed(attrs: Any, inputs: Any, _: Any, groups: bool, layout: bool = False) -> list[Any]:
    sides = [tuple(attrs.strides), tuple(attrs.padding), _dtype(attrs, inputs)]
    more = [attrs.data_layout] * layout + [attrs.groups] * groups
    return [*inputs, *sides, tuple(attrs.output_padding), *more]


def _dense(attrs: Any, inputs: Any, _: Any) -> list[Any]:
    return [*inputs, None, _dtype(attrs, inputs)]


def _matmul(attrs: Any, inputs: Any, _: Any) -> list[Any]:
    return [*inputs, None, _dtype(attrs, inputs), attrs.transpose_a, attrs.transpose_b]


def _batch_matmul(attrs: Any, inputs: Any, out_type: Any, is_typed: bool) -> list[Any]:
    dtype = out_type.dtype if is_typed else None
    return [*inputs, out_type.shape, dtype, attrs.transpose_a, attrs.transpose_b]


wrap_topi_compute = _passing()
wrap_compute_dense = _wrapper(_dense, *_LAYOUTS)
wrap_compute_matmul = _wrapper(_matmul, *_LAYOUTS)
wrap_compute_batch_matmul = _wrapper(_batch_matmul, *_LAYOUTS, "need_out_dtype")
wrap_compute_conv1d = _wrapper(lambda attrs, inputs, _: _conv(attrs, inputs))
wrap_compute_group_conv1d = _wrapper(lambda attrs, inputs, _: _conv(attrs, inputs, groups=True))
wrap_compute_conv2d = _wrapper(
    _conv2d, "need_data_layout", "need_kernel_layout", "need_out_layout", "has_groups", *_LAYOUTS
)
wrap_compute_conv3d = _wrapper(
    lambda attrs, inputs, _, layout: _conv(attrs, inputs, groups=True, data_layout=layout),
    "need_layout",
    *_LAYOUTS,
)
wrap_compute_conv1d_transpose = wrap_compute_conv3d_transpose = _wrapper(_transposed, "has_groups")
wrap_compute_conv2d_transpose = _wrapper(_transposed, "has_groups", "add_layout")
wrap_compute_softmax = _passing("axis")
wrap_compute_batch_norm = _passing("axis", "epsilon", "center", "scale")
wrap_compute_sort = _passing("axis", "is_ascend")
wrap_compute_argsort = _wrapper(lambda a, inputs, _: [*inputs, None, a.axis, a.is_ascend, a.dtype])
wrap_compute_topk = _passing("k", "axis", "ret_type", "is_ascend", "dtype")
wrap_compute_scanop = _passing("axis", "dtype", "exclusive")
wrap_compute_scatter_elements = _passing("axis", "reduction")
wrap_compute_scatter_nd = _passing("mode")
wrap_compute_trilu = _wrapper(lambda a, inputs, _: [inputs[0], te.const(a.k, "int32"), a.upper])
wrap_compute_concat = _wrapper(lambda attrs, inputs, _: [inputs, attrs.axis])
wrap_compute_einsum = _wrapper(lambda attrs, inputs, _: [attrs.equation, *inputs])
wrap_compute_layout_transform = _passing("src_layout", "dst_layout")


def _channels(shape: Any, layout: str, axis: str) -> Any:
    """The size of an axis, with that of its blocks if the layout has them."""
    letters = [letter.upper() for letter in layout if letter.isalpha()]
    sizes = [n for n, letter in zip(get_const_tuple(shape), letters, strict=True) if letter == axis]
    return functools.reduce(lambda outer, inner: outer * inner, sizes)


def is_depthwise_conv2d(
    data_shape: Any, data_layout: str, kernel_shape: Any, kernel_layout: str, groups: int
) -> bool:
    channels = _channels(data_shape, data_layout, "C"), _channels(kernel_shape, kernel_layout, "O")
    return channels == (groups, groups)
