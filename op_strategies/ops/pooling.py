"""MaxPool and AveragePool over one to three axes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.cann import windows
from op_strategies.kernels.copy.blocked import as_blocked
from op_strategies.kernels.window import pool
from op_strategies.kernels.window.sliding import Window
from op_strategies.platform.dtypes import FLOATS
from op_strategies.platform.formats import NC1HWC0
from op_strategies.prototype import OpDef, OpStrategy, Stock, Trait, Workload
from op_strategies.prototype.axes import batch_only
from op_strategies.prototype.schema import builtin, schema

_LAYOUTS = {1: "NCW", 2: "NCHW", 3: "NCDHW"}


def _binding(kind: str) -> Stock:
    def make(data: relax.Expr, **attrs: Any) -> relax.Expr:
        if (rank := len(attrs["kernel_shape"])) not in _LAYOUTS:
            raise AscendError(f"Pooling works over one to three axes, not {rank}.")
        return getattr(relax.op.nn, f"{kind}_pool{rank}d")(
            data,
            attrs["kernel_shape"],
            attrs["strides"] or (1,) * rank,
            attrs["pads"] or (0,) * 2 * rank,
            attrs["dilations"] or (1,) * rank,
            bool(attrs["ceil_mode"]),
            bool(attrs.get("count_include_pad")),
        )

    def read(call: relax.Call) -> Mapping[str, Any] | None:
        given = call.attrs
        if not given.layout == given.out_layout == _LAYOUTS[len(given.pool_size)]:
            return None
        counting = {"count_include_pad": int(given.count_include_pad)} if kind == "avg" else {}
        return {
            "kernel_shape": given.pool_size,
            "strides": given.strides,
            "pads": given.padding,
            "dilations": given.dilation,
            "ceil_mode": int(given.ceil_mode),
            **counting,
        }

    return Stock(tuple(f"relax.nn.{kind}_pool{rank}d" for rank in _LAYOUTS), make, read)


def _condition(workload: Workload) -> str | None:
    if min(workload.attrs["pads"]) < 0:
        return "its padding is negative"
    return None if pool.fits(workload) else "one row of its window does not fit in UB"


def _formats(workload: Workload) -> Workload:
    data, window = (
        as_blocked(workload.input(0)),
        Window.of(workload, workload.attrs["kernel_shape"]),
    )
    sees_data = all(all(slide.cut_short(False).values()) for slide in window.slides)
    result = replace(workload.output, format=NC1HWC0, zero_padded=data.zero_padded and sees_data)
    return workload.storing([data], [result])


def _strategy(workload: Workload) -> OpStrategy:
    return OpStrategy().add_kernel(
        pool.pool,
        workload.op.kernel_name,
        tiling=pool.tilings,
        more_tilings=pool.more_tilings,
        timed=1,
        condition=_condition,
        formats=_formats,
        takes_pitch=True,
    )


def _pooling(op_type: str, kind: str, dtypes: Sequence[str], traits: Trait, **attrs: int) -> OpDef:
    window = dict.fromkeys(("strides", "pads", "dilations"), list[int] | None)
    every = {"kernel_shape": list[int], **window, "ceil_mode": 0, **attrs}
    return builtin(
        schema(f"{op_type}(X: T) -> Y: T", dtypes, **every),
        _binding(kind),
        cann=windows.POOLING[op_type],
        strategy=_strategy,
        flops=lambda node: node.output.size * int(math.prod(node.attrs["kernel_shape"])),
        axes=batch_only,
        slices=True,
        traits=Trait.POOL | Trait.MIXES | traits,
        limits="A window up to 160 wide, dilation included, always fits.",
    )


MAX_POOL = _pooling("MaxPool", "max", (*FLOATS, "int8", "uint8"), Trait.NONE)
AVERAGE_POOL = _pooling("AveragePool", "avg", FLOATS, Trait.ACCUMULATES, count_include_pad=0)
