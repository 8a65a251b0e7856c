"""What the descriptions of an executor and of a runtime have in common."""

from collections.abc import Mapping
from typing import Any


class Choice:
    def __init__(self, name: str, options: Mapping[str, Any] | None = None) -> None:
        self.name, self.attrs = name, dict(options or {})

    def __getitem__(self, option: str) -> Any:
        return self.attrs[option]

    def __contains__(self, option: str) -> bool:
        return option in self.attrs

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name
