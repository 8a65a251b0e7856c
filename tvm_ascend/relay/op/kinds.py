"""The kinds of operators, by which they fuse."""

__all__: list[str] = []
