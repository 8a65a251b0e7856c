"""Reads Relay's text."""

__all__: list[str] = []
