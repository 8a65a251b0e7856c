"""`relay.backend.te_compiler`, which scripts call to empty its cache between builds."""

from tvm_ascend.relay.missing import explaining

__all__ = ["TECompiler", "get"]
__getattr__ = explaining("relay.backend.te_compiler", globals())


class TECompiler:
    def clear(self) -> None:
        """No build depends on an earlier one, so there is nothing to forget."""


def get() -> TECompiler:
    return TECompiler()
