"""`relay.testing.check_grad`, which TVM's old tests call. The gradient is that of Relax."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relax

from tvm_ascend.prepare.relay_calls import without_relay
from tvm_ascend.relay import Function, create_executor
from tvm_ascend.relay.table import make


def check_grad(
    func: Function,
    inputs: Sequence[np.ndarray] | None = None,
    test_inputs: Sequence[np.ndarray] | None = None,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    scale: float | None = None,
    mean: float = 0,
    mode: str = "higher_order",
    target_devices: Any = None,
    executor_kind: str = "debug",
) -> None:
    """Compares the gradient of the sum of the result with central differences."""
    if inputs is None:
        types, spread = [param.checked_type for param in func.params], scale or 10 * eps
        inputs = [
            np.array(np.random.normal(mean, spread, t.concrete_shape), t.dtype) for t in types
        ]
    wanted = inputs if test_inputs is None else test_inputs
    tested = [at for at, x in enumerate(inputs) if any(x is other for other in wanted)]
    assert tested, "test_inputs names none of the inputs"
    total = without_relay(tvm.IRModule.from_expr(Function(func.params, make("sum", func.body))))
    variables = [total["main"].params[at] for at in tested]
    adjoint = relax.transform.Gradient("main", variables)(total)["main_adjoint"]
    backward = tvm.IRModule({"main": adjoint.with_attr("global_symbol", "main")})

    for target, device in target_devices or [("llvm", tvm.cpu())]:
        forward = create_executor(executor_kind, None, device, target).evaluate(func)
        _, gradients = create_executor(executor_kind, backward, device, target).evaluate()(*inputs)
        for at, gradient in zip(tested, gradients, strict=True):
            slopes = _slopes(forward, inputs, at, eps)
            np.testing.assert_allclose(gradient.numpy(), slopes, atol=atol, rtol=rtol)


def _slopes(forward: Any, inputs: Sequence[np.ndarray], at: int, eps: float) -> np.ndarray:
    def result(place: tuple[int, ...], step: float) -> Any:
        moved = inputs[at].copy()
        moved[place] += step
        return forward(*inputs[:at], moved, *inputs[at + 1 :]).numpy().astype("float64")

    shape = inputs[at].shape
    rises = [np.sum(result(place, eps) - result(place, -eps)) for place in np.ndindex(shape)]
    return np.reshape(rises, shape) / (2 * eps)
