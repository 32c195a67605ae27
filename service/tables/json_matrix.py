"""The commonest prediction request, straight from its text to a matrix. Anything else is left to the full reader."""

from collections.abc import Sequence

import msgspec
import numpy as np

from kernelwright.core.arrays import Array


class _Plain(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    data: dict[str, list[float]] | list[dict[str, float]] | None = None
    X: list[float | list[float]] | None = None


_PLAIN = msgspec.json.Decoder(_Plain)


def plain_matrix(body: bytes, names: Sequence[str]) -> Array | None:
    """For a body with nothing but a number for each of these features in each row."""
    try:
        plain = _PLAIN.decode(body)
        data = plain.data
        if plain.X and data is None:
            matrix = np.array(plain.X).reshape(len(plain.X), -1)
        elif plain.X is not None or not data:
            return None
        elif isinstance(data, dict):
            matrix = np.array([data.pop(name) for name in names]).T
        else:
            matrix = np.array([[row.pop(name) for name in names] for row in data])
    except (ValueError, KeyError):
        return None
    spare = data and (isinstance(data, dict) or any(data))
    return np.ascontiguousarray(matrix) if matrix.size and matrix.shape[1] == len(names) and not spare else None
