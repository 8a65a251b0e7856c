"""Runs ONNX's node tests through `tvm_ascend.onnx_backend`, and judges each."""

import multiprocessing
import re
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from op_strategies.platform.dtypes import FLOATS
from tvm_ascend import AscendError, InternalError, onnx_backend

PASSED, NEAR, REFUSED, WRONG, CRASHED = "passed", "near", "refused", "wrong", "crashed"
_SECONDS_FOR_ONE = 300
_BFLOAT16_RTOL = 2**-6  # what ONNX's own runner allows
# A result that fails its test, but by no more than this, is NEAR and not WRONG.
_NEAR_FLOAT16_RTOL, _NEAR_ATOL = 2**-9, 1e-6
# These expect the numbers of one generator, which the standard does not prescribe.
_DRAWS = re.compile("test_(bernoulli|random|multinomial|training_dropout(?!_zero_ratio))")


@dataclass(frozen=True)
class Result:
    operator: str  # that the test is about; "" for one that holds a function's body
    verdict: str
    on_ai_core: bool = False  # it launched an AI Core kernel
    on_ai_cpu: str = ""  # why it launched an AI CPU kernel, if it did
    is_usual: bool = False  # its first input is a float that the AI Core has, and none is float64
    detail: str = ""
    seconds: float = 0


def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {case.name.removeprefix("test_"): case for case in load_model_tests(kind="node")}


def _model(case):
    return case.model or onnx.load(f"{case.model_dir}/model.onnx")


def operator_of(case):
    nodes = _model(case).graph.node
    return nodes[0].op_type if len(nodes) == 1 and "expanded" not in case.name else ""


def _data_sets(case):
    """Older onnx packages keep them in files."""
    if case.data_sets is not None:
        return case.data_sets
    return [
        [map(onnx.load_tensor, sorted(folder.glob(f"{role}_*.pb"))) for role in ("input", "output")]
        for folder in sorted(Path(case.model_dir).glob("test_data_set_*"))
    ]


def _array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def _compare(actual, expected, case, near):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    )
    if _DRAWS.match(case.name):
        return
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected)
        return
    least = {"bfloat16": _BFLOAT16_RTOL, "float16": _NEAR_FLOAT16_RTOL if near else 0}
    rtol = max(case.rtol, least.get(expected.dtype.name, 0))
    atol = max(case.atol, _NEAR_ATOL if near else 0)
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)


def judge(case):
    started = time.process_time()

    def result(verdict, **facts):
        return Result(operator_of(case), verdict, seconds=time.process_time() - started, **facts)

    try:
        prepared = onnx_backend.prepare(_model(case))
        runs = [
            (prepared.run(list(map(_array, given))), wanted) for given, wanted in _data_sets(case)
        ]
        kernels = prepared.model.profile().kernels
    except AscendError as error:
        return result(CRASHED if isinstance(error, InternalError) else REFUSED, detail=str(error))
    except Exception as error:
        return result(CRASHED, detail=f"{type(error).__name__}: {error}")
    pairs = [pair for got, wanted in runs for pair in zip(got, map(_array, wanted), strict=True)]
    for verdict in (WRONG, NEAR):
        try:
            for actual, expected in pairs:
                _compare(actual, expected, case, near=verdict == WRONG)
        except AssertionError as error:
            return result(verdict, detail=str(error))
    dtypes = [spec.dtype for spec in prepared.model.inputs] + [y.dtype.name for y in runs[0][0]]
    reasons = [kernel.reason for kernel in kernels if kernel.unit == "aicpu"]
    return result(
        PASSED,
        on_ai_core=len(reasons) < len(kernels),
        on_ai_cpu=next(iter(reasons), ""),
        is_usual=dtypes[0] in FLOATS and "float64" not in dtypes,
    )


def _serve(cases, pipe):
    for case in cases:
        pipe.send(judge(case))


def judge_all(cases):
    """Yields each name with its result. A worker process runs them, so a crash costs one test."""
    context, pending = multiprocessing.get_context("fork"), list(cases)
    while pending:
        ours, theirs = context.Pipe(duplex=False)
        worker = context.Process(target=_serve, args=([cases[name] for name in pending], theirs))
        worker.start()
        theirs.close()
        try:
            while pending and ours.poll(_SECONDS_FOR_ONE):
                result = ours.recv()
                yield pending.pop(0), result
        except EOFError:
            pass
        finally:
            worker.kill()
            worker.join()
        if pending:
            name, detail = pending.pop(0), f"it hung or died, with status {worker.exitcode}"
            yield name, Result(operator_of(cases[name]), CRASHED, detail=detail)
