"""Where the random operators get their numbers.

A draw has a generator of its own. Its key is a hash of the seeds, the node's name and the number of
that node's earlier draws in the block, so neither other nodes nor their order have a part in it.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from op_strategies.base.errors import AscendError


@dataclass(frozen=True)
class _Block:
    seed: int | None
    draws: dict[str, int] = field(default_factory=dict)  # so far, by stream


_BLOCK: ContextVar[_Block | None] = ContextVar("seeded", default=None)


def check_seed(seed: object) -> None:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer | None):
        raise AscendError(f"A seed is an integer, not {repr(seed)[:100]}.")
    if seed is not None and not 0 <= int(seed) < 2**64:
        raise AscendError("A seed is an integer from 0 to 2**64 - 1.")


@contextlib.contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Seeds the random nodes of all that this thread runs inside. No two draws in it are alike.

    Args:
        seed: With None, only the nodes that have a `seed` attribute repeat from block to block.
            Inside another block, None continues that block.

    Example:
        with seeded(7):
            first, second = model.run(inputs), model.run(inputs)
    """
    check_seed(seed)
    token = _BLOCK.set((_BLOCK.get() or _Block(None)) if seed is None else _Block(int(seed)))
    try:
        yield
    finally:
        _BLOCK.reset(token)


def next_generator(stream: str, own_seed: float | None) -> "np.random.Generator":
    """For one draw of the node called `stream`, whose `seed` attribute is `own_seed`."""
    block = _BLOCK.get()
    if block is None or (block.seed is None and own_seed is None):
        return np.random.Generator(np.random.Philox())
    count = block.draws[stream] = block.draws.get(stream, 0) + 1
    digest = hashlib.sha256(json.dumps([block.seed, own_seed, stream, count]).encode()).digest()
    return np.random.Generator(np.random.Philox(key=int.from_bytes(digest[:16], "little")))
