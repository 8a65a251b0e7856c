"""OpStrategy and its registration."""

__all__: list[str] = []
