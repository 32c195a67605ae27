"""The dataclasses that a stored model may hold. Their tags and field names are the stored format: keep both."""

from collections.abc import Callable
from typing import TypeVar

from kernelwright.core.data.rows import Rows
from kernelwright.core.report import Settings, Steps

Class = TypeVar("Class", bound=type)

STORED: dict[str, type] = {"rows": Rows, "settings": Settings, "steps": Steps}


def stored(tag: str) -> Callable[[Class], Class]:
    """Let models hold this dataclass. Its fields are arrays, JSON values, stored dataclasses or tuples of those."""

    def register(cls: Class) -> Class:
        STORED[tag] = cls
        return cls

    return register
