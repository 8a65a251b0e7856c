"""Softmax and LogSoftmax."""

from collections.abc import Callable
from typing import Any

import numpy as np
from tvm import relax, tirx

from op_strategies.kernels.vector.declare import evaluator, stock
from op_strategies.kernels.vector.lines import Recipe, Statistic
from op_strategies.kernels.vector.scalars import like
from op_strategies.kernels.vector.sweep import sweep_strategy
from op_strategies.platform.dtypes import FLOATS
from op_strategies.prototype import Attr, Cann, Port, Trait, Workload
from op_strategies.prototype.registry import builtin

_AXIS = [Attr("axis", "int", -1)]


def _log_softmax(x: np.ndarray, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    peaks = shifted == 0
    others = np.where(peaks, 0, np.exp(shifted)).sum(axis, keepdims=True)
    return shifted - np.log1p(others + (peaks.sum(axis, keepdims=True) - 1))


def _excess(y: tirx.Expr) -> tirx.Expr:
    """e^y, less one for the element of a line that has nearly all the probability."""
    series = (((y * (1 / 24) + 1 / 6) * y + 0.5) * y + 1.0) * y
    return tirx.Select(y > -0.03, series, tirx.exp(y))


def _softmax(x: np.ndarray, axis: int) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def _declare(
    op_type: str,
    make: Callable[..., relax.Expr],
    function: Callable[..., Any],
    *statistics: Statistic,
    **fields: Any,
) -> None:
    def recipe(workload: Workload) -> Recipe:
        return Recipe((workload.attrs["axis"] % len(workload.input(0).shape),), statistics)

    builtin(
        op_type,
        inputs=[Port("input", FLOATS)],
        outputs=[Port("output", follow="input")],
        attrs=_AXIS,
        binding=stock(make, 1, _AXIS),
        evaluate=evaluator(function),
        strategy=sweep_strategy(recipe),
        **fields,
    )


_declare(
    "Softmax",
    relax.op.nn.softmax,
    _softmax,
    Statistic("max", update=lambda x, peak: tirx.exp(x - peak)),
    Statistic("sum", finish=lambda total: 1.0 / total, update=tirx.Mul),
    traits=Trait.ACCUMULATES | Trait.VANISHES,
    cann=Cann(["SoftmaxV2"]),
)
_declare(
    "LogSoftmax",
    relax.op.nn.log_softmax,
    _log_softmax,
    Statistic("max", update=tirx.Sub),
    Statistic("sum", term=tirx.exp, finish=tirx.log, update=tirx.Sub),
    # A sum close to one has lost the digits of a result close to zero. This brings them back.
    Statistic(
        "sum",
        term=_excess,
        finish=lambda error: tirx.Select(error < 0.5, error, like(error, 0)),
        update=tirx.Sub,
    ),
    traits=Trait.ACCUMULATES,
)
