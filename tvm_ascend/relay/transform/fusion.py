"""FuseOps."""

__all__: list[str] = []
