"""The dataclasses that a stored model may hold. Their tags and field names are the stored format: keep both."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

STORED: dict[str, type] = {}


def stored(tag: str) -> Callable[[Class], Class]:
    """Let models hold this dataclass. Its fields hold arrays, JSON values or stored dataclasses."""

    def register(cls: Class) -> Class:
        STORED[tag] = cls
        return cls

    return register
