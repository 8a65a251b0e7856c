"""Gives each buffer of a kernel its address in the core."""

from collections import defaultdict
from dataclasses import replace

from op_strategies.base.errors import CapacityError
from op_strategies.lang.operands import Buffer
from op_strategies.lang.program import Acquire, Body, Kernel, Loop, When, with_body
from op_strategies.platform.units import Memory, round_up


def place_buffers(kernel: Kernel) -> Kernel:
    """Buffers lie one after another for the whole kernel. One that nothing touches is dropped."""
    addresses: dict[Buffer, int] = {}
    ends: dict[Memory, int] = defaultdict(int)
    for op in kernel.ops():
        for tile, _ in op.tiles():
            if (buffer := tile.buffer) not in addresses:
                addresses[buffer] = round_up(ends[buffer.memory], buffer.memory.alignment)
                ends[buffer.memory] = addresses[buffer] + buffer.slots * buffer.slot_bytes
    for memory, end in ends.items():
        if end > (capacity := kernel.soc.capacity(memory)):
            raise CapacityError(_overflow(kernel, addresses, memory, end, capacity))
    programs = {name: _only(body, addresses) for name, body in kernel.programs.items()}
    return replace(kernel, addresses=addresses, programs=programs)


def _only(body: Body, buffers: dict[Buffer, int]) -> Body:
    return tuple(
        with_body(s, _only(s.body, buffers)) if isinstance(s, Loop | When) else s
        for s in body
        if not isinstance(s, Acquire) or s.buffer in buffers
    )


def _overflow(
    kernel: Kernel, addresses: dict[Buffer, int], memory: Memory, end: int, capacity: int
) -> str:
    first_use: dict[Buffer, str] = {}
    for op in kernel.ops():
        for tile, _ in op.tiles():
            first_use.setdefault(tile.buffer, op.source)
    sizes = ", ".join(
        f"{buffer.name} ({first_use[buffer]}) {buffer.slots} × {buffer.slot_bytes}"
        for buffer in addresses
        if buffer.memory is memory
    )
    return (
        f"{kernel.name} overflows {memory.name}: it needs {end} bytes, and {kernel.soc.name} "
        f"offers {capacity}. Its buffers: {sizes}."
    )
