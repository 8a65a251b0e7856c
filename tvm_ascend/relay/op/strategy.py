"""`relay.op.strategy`."""

__all__: list[str] = []
