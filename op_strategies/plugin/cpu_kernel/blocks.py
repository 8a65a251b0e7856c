"""Runs an AI CPU kernel: once, or in blocks, each on a thread of its own."""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.plugin.cpu_kernel.context import Invalid, KernelContext, KernelStatus, Outputs
from op_strategies.prototype import Node
from op_strategies.prototype.blame import describe_exception

AI_CPU_CORES = 6  # a 910B's; the same for every chip, so that logs compare
_MAX_SHOWN = 4096  # characters of a log in an error


@dataclass(frozen=True)
class Outcome:
    outputs: Sequence[np.ndarray | None]
    logs: Sequence[str]  # of each block
    failure: AscendError | None


def _parts(total: int) -> list[slice]:
    """They differ by at most one in length, and only a lone one is ever empty."""
    count = max(min(AI_CPU_CORES, total), 1)
    edges = [total * number // count for number in range(count + 1)]
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


def run_kernel(node: Node, name: str, inputs: Sequence[np.ndarray | None]) -> Outcome:
    """`node` has its outputs inferred for these inputs."""
    outputs, blocks = Outputs(node), _blocks(node, inputs)
    contexts = [KernelContext(node, name, inputs, outputs, blocks, n) for n in range(len(blocks))]
    if len(contexts) == 1:
        failures = [_run_block(node, contexts[0])]
    else:
        # The threads end with the launch, so that the process may fork afterwards.
        with ThreadPoolExecutor(len(contexts)) as pool:
            failures = list(pool.map(_run_block, itertools.repeat(node), contexts))
    failure = next(filter(None, failures), None)
    if failure is None and outputs.unshaped:
        port = outputs.ports[min(outputs.unshaped)]
        failure = _failure(contexts[0], f"did not call set_output_shape for {port.name!r}")
    return Outcome(outputs.arrays, [context.log.text for context in contexts], failure)


def _blocks(node: Node, inputs: Sequence[np.ndarray | None]) -> list[slice]:
    assert node.op.kernels.ai_cpu is not None
    first = next((array for array in inputs if array is not None), np.empty(0))
    if (split_by := node.op.kernels.ai_cpu.split_by) is None:
        return [slice(0, first.size)]
    if isinstance(split_by, int) and split_by >= first.ndim:
        raise AscendError(
            f"The kernel of {node.op.name} is split by axis {split_by}, "
            f"and its first input has the shape {first.shape}."
        )
    return _parts(first.shape[split_by] if isinstance(split_by, int) else first.size)


def _run_block(node: Node, context: KernelContext) -> AscendError | None:
    assert node.op.kernels.ai_cpu is not None
    try:
        status = node.op.kernels.ai_cpu.compute(context)
    except Invalid:
        status = KernelStatus.PARAM_INVALID
    except (Exception, SystemExit) as error:
        failure = _failure(context, f"failed: {describe_exception(error)}")
        context.log.write("ERROR", "", describe_exception(error))
        failure.__cause__ = error
        return failure
    if status is not None and (isinstance(status, bool) or not isinstance(status, int)):
        advice = "A kernel writes into its outputs, and returns None or a KernelStatus"
        return _failure(context, f"returned a {type(status).__name__}. {advice}")
    if not status:
        return None
    known = f" ({KernelStatus(status).name})" if status in list(KernelStatus) else ""
    return _failure(context, f"returned the status {int(status)}{known}")


def _failure(context: KernelContext, what: str) -> AscendError:
    log, lost = context.log.text, context.log.lost_error
    log += "" if lost in log else lost
    log = log if len(log) <= _MAX_SHOWN else "…" + log[-_MAX_SHOWN:]
    block = f", in block {context.block_id} of {context.block_num}," * (context.block_num > 1)
    ending = f" Its log:\n{log.rstrip()}" if log else ""
    return AscendError(f"The kernel of {context.op_type}{block} {what}.{ending}")
