"""`relay.vm`."""

__all__: list[str] = []
