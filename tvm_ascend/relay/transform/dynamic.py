"""DynamicToStatic."""

__all__: list[str] = []
