"""Runs a case on a route, and says what is wrong with the result."""

import contextlib
import math

import numpy as np
from onnx.reference import ReferenceEvaluator

from op_strategies.base.errors import AscendError, InternalError
from tests.fuzz.graph import F32, Value
from tests.fuzz.placement import misplaced
from tests.fuzz.routes import ROUTES

RIGHT = "right"
_EPSILON = {"float32": 1e-4, "float16": 6e-3, "bfloat16": 3e-2}


def judge(case, route, folder):
    """A verdict and its details. A fault of ours is raised."""
    try:
        got, compiled = ROUTES[route](case, folder)
    except InternalError:
        raise
    except AscendError as error:
        return "refused", str(error)
    if fault := _first_difference(case.graph, got, case.outputs):
        return "references disagree" if _onnx_agrees(case, got) else "wrong", fault
    if compiled is not None:
        assert 0 <= compiled.profile().latency_us < math.inf
        if nodes := misplaced(case, route, compiled):
            return "misplaced", " ".join(nodes)
    return RIGHT, ""


def _onnx_agrees(case, got):
    """A second opinion, since ONNX Runtime has faults too. So has ONNX's reference."""
    with contextlib.suppress(Exception):
        pairs = zip(case.outputs, ReferenceEvaluator(case.model).run(None, case.feeds), strict=True)
        second = [Value(value.name, *[array.astype(value.dtype)] * 2) for value, array in pairs]
        return not _first_difference(case.graph, got, second)
    return False


def _first_difference(g, got, values):
    return next(filter(None, (_difference(g, got[value.name], value) for value in values)), None)


def _difference(g, got, value):
    """Why `got` is not the value, or None. Rounding after each node says how much to allow."""
    want, rough = value.exact, value.rough
    dtype = g.storage if want.dtype == F32 else want.dtype
    if got.shape != want.shape or got.dtype != dtype:
        return f"{got.dtype}{got.shape} for {dtype}{want.shape}"
    if want.dtype == F32:
        got, finite = got.astype(F32), np.isfinite(want) & np.isfinite(rough)
        if g.options["soc"] != "910b2":  # it saturates
            got = np.where(finite, got, want)
        noise = abs(want[finite] - rough[finite]).max(initial=0)
        limit = 8 * noise + _EPSILON[g.coarse.name] * abs(want[finite]).max(initial=0.1)
        with np.errstate(invalid="ignore"):
            bad = ~((abs(got - want) <= limit) | (got == want) | (np.isnan(got) & np.isnan(want)))
        allowed = 0
    else:
        bad = got != want
        rounded = g.coarse != F32 and len(g.nodes) > 1 and any(v.dtype == F32 for v in g.inputs)
        allowed = 3 * (rough != want).sum() + rounded * 0.02 * bad.size
    if bad.sum() <= allowed:
        return None
    at = tuple(int(index) for index in np.argwhere(bad)[0])
    return f"{bad.sum()} of {bad.size} differ; at {at}, {got[at]} for {want[at]}"
