"""Softmax and LogSoftmax."""

from collections.abc import Callable
from typing import Any

import numpy as np
from tvm import tirx

from op_strategies.cann import norms
from op_strategies.kernels.vector.declare import evaluator
from op_strategies.kernels.vector.lines import Recipe, Statistic
from op_strategies.kernels.vector.scalars import like
from op_strategies.kernels.vector.sweep import sweep_strategy
from op_strategies.platform.dtypes import FLOATS
from op_strategies.prototype import OpStrategy, Trait, Workload
from op_strategies.prototype.axes import except_along
from op_strategies.prototype.schema import builtin, schema, stock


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


def _strategy(*statistics: Statistic) -> Callable[[Workload], OpStrategy]:
    return sweep_strategy(lambda w: Recipe((w.attrs["axis"] % len(w.input(0).shape),), statistics))


builtin(
    schema("Softmax(input: T) -> output: T", FLOATS, axis=-1),
    stock("nn.softmax", axis="axis"),
    evaluate=evaluator(_softmax),
    strategy=_strategy(
        Statistic("max", update=lambda x, peak: tirx.exp(x - peak)),
        Statistic("sum", finish=lambda total: 1.0 / total, update=tirx.Mul),
    ),
    axes=except_along("axis"),
    slices=True,
    traits=Trait.ACCUMULATES | Trait.VANISHES,
    cann=norms.SOFTMAX,
)
builtin(
    schema("LogSoftmax(input: T) -> output: T", FLOATS, axis=-1),
    stock("nn.log_softmax", axis="axis"),
    cann=norms.LOG_SOFTMAX,
    evaluate=evaluator(_log_softmax),
    strategy=_strategy(
        Statistic("max", update=tirx.Sub),
        Statistic("sum", term=tirx.exp, finish=tirx.log, update=tirx.Sub),
        # A sum close to one has lost the digits of a result close to zero. This brings them back.
        Statistic(
            "sum",
            term=_excess,
            finish=lambda error: tirx.Select(error < 0.5, error, like(error, 0)),
            update=tirx.Sub,
        ),
    ),
    axes=except_along("axis"),
    slices=True,
    traits=Trait.ACCUMULATES,
)
