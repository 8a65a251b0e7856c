"""`relay.annotation`: marks that say where a part of a program runs."""

from typing import Any

from tvm_ascend.relay.missing import explaining

__all__ = ["on_device"]
__getattr__ = explaining("relay.annotation", globals())


def on_device(
    body: Any, device: Any, constrain_result: bool = False, constrain_body: bool = True
) -> Any:
    """`body` itself: every tensor is on the one device."""
    return body
