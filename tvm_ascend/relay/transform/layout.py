"""ConvertLayout."""

__all__: list[str] = []
