"""MergeComposite."""

__all__: list[str] = []
