"""`relay.testing`: running one pass, and well-known networks with random weights."""

from collections import Counter
from typing import Any

import numpy as np
import tvm

from tvm_ascend.relay.analysis import list_op_freqs
from tvm_ascend.relay.expr import as_expr
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.testing import (
    byoc,
    densenet,
    init,
    layers,
    mlp,
    mobilenet,
    resnet,
    temp_op_attr,
)
from tvm_ascend.relay.testing.init import create_workload
from tvm_ascend.relay.transform import InferType

__all__ = [
    "byoc",
    "count_ops",
    "create_workload",
    "densenet",
    "init",
    "layers",
    "mlp",
    "mobilenet",
    "rand",
    "resnet",
    "run_infer_type",
    "run_opt_pass",
    "temp_op_attr",
]
__getattr__ = explaining("relay.testing", globals())


def run_opt_pass(expr: Any, opt_pass: tvm.transform.Pass, import_prelude: bool = False) -> Any:
    """A function for a function, and an expression for an expression."""
    expr = as_expr(expr)
    main = as_expr(opt_pass(InferType()(tvm.IRModule.from_expr(expr)))["main"])
    return main if isinstance(expr, Function) else main.result


def run_infer_type(expr: Any) -> Any:
    return run_opt_pass(expr, InferType())


def count_ops(expr: Any) -> Counter[str]:
    return Counter(list_op_freqs(tvm.IRModule.from_expr(as_expr(expr))))


def rand(dtype: str, *shape: int) -> tvm.runtime.Tensor:
    return tvm.runtime.tensor(np.asarray(np.random.rand(*shape)).astype(dtype))
