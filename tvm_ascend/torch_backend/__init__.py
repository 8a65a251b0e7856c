"""The backend of `torch.compile(model, backend="ascend")`, which finds it by its entry point."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.pytorch import require_pytorch
from tvm_ascend.model import Model, profile_in_turn
from tvm_ascend.runtime.profile import Profile

__all__ = ["backend", "profile"]


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What runs one of Dynamo's graphs. It compiles at the first call.

    Args:
        options: `soc`, `precision`, `keep_fp32`, `records` and `opt_level`, as for `compile`.
        mode: It chooses among Inductor's optimisations, and has no effect.
    """
    require_pytorch('torch.compile(backend="ascend")')
    from tvm_ascend.torch_backend.compiled import CompiledGraph

    return CompiledGraph(graph, options or {}).run


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Profile:
    """Call `function`, and give the estimate for all the graphs that it ran on the chip, in turn.

    Example:
        >>> compiled = torch.compile(torch.nn.Linear(32, 16), backend="ascend")
        >>> len(tvm_ascend.torch_backend.profile(compiled, torch.ones(4, 32)).kernels)
        1
    """
    require_pytorch("Profiling a PyTorch model")
    from tvm_ascend.torch_backend.compiled import RUNS

    runs: list[Model] = []
    token = RUNS.set(runs)
    try:
        function(*args, **kwargs)
    finally:
        RUNS.reset(token)
    if not runs:
        raise AscendError(
            'The call ran nothing on the chip. Give what torch.compile(model, backend="ascend") '
            "returns; with fullgraph=True, PyTorch says why it captures no graph."
        )
    if len(chips := sorted({str(model.soc) for model in runs})) > 1:
        raise AscendError(f"A profile is for one chip, and the call used {' and '.join(chips)}.")
    return profile_in_turn(runs)
