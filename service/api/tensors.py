"""The Open Inference Protocol's tensors, as JSON or in its binary extension, to and from the core's columns."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct, field
from numpy.typing import NDArray

from kernelwright.core.arrays import Array
from kernelwright.core.data.features import Feature
from kernelwright.core.data.table import Column, Table
from kernelwright.core.errors import InputError, listed, quoted, unknown_name
from kernelwright.service.settings import Settings
from kernelwright.service.tables.json_columns import read_column, read_numbers
from kernelwright.service.tables.json_tables import opening

Size = Annotated[int, Meta(ge=0, le=2**53)]

_NUMERIC = {
    f"{name}{8 * size}": np.dtype(f"<{kind}{size}")
    for name, kind, sizes in [("FP", "f", (8, 4, 2)), ("INT", "i", (8, 4, 2, 1)), ("UINT", "u", (8, 4, 2, 1))]
    for size in sizes
}
_CELLS = msgspec.json.Decoder(list[str | bool | tuple[str | bool | None] | None])


class InputParameters(Struct, frozen=True):
    binary_data_size: Size | None = None


class InputTensor(Struct):
    name: str
    shape: Annotated[list[Size], Meta(min_length=1, max_length=2)]
    datatype: str
    parameters: InputParameters | None = None
    data: Raw = field(default_factory=Raw)

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def fault(self, complaint: str) -> InputError:
        return InputError(f"The input {quoted(self.name)} {complaint}")


def _check_count(tensor: InputTensor, found: int, each: int = 1, unit: str = "values") -> None:
    if found != (wanted := math.prod(tensor.shape) * each):
        raise tensor.fault(f"has {found:,} {unit}, and its shape {tensor.shape} needs {wanted:,}.")


def _numbers(tensor: InputTensor, binary: memoryview | None) -> Array:
    if binary is not None:
        _check_count(tensor, len(binary), _NUMERIC[tensor.datatype].itemsize, "bytes")
        return np.frombuffer(binary, _NUMERIC[tensor.datatype]).astype(np.float64).reshape(-1, tensor.width)
    values = read_numbers(tensor.data)
    if values is None or (values.ndim == 2 and values.shape[1] != tensor.width):
        raise tensor.fault(f"must hold finite numbers or null, in a flat list or in rows of {tensor.width}.")
    _check_count(tensor, values.size)
    return values.reshape(-1, tensor.width)


def _texts(tensor: InputTensor, binary: memoryview) -> list[str]:
    """Each is its length in four bytes, then its UTF-8."""
    texts: list[str] = []
    end = 0
    try:
        while end < len(binary) and len(texts) < tensor.shape[0]:
            start = end + 4
            end = start + int.from_bytes(binary[end:start], "little")
            texts.append(str(binary[start:end], "utf-8"))
    except UnicodeDecodeError:
        raise tensor.fault(f"is not UTF-8 in row {len(texts)}.") from None
    if end != len(binary):
        raise tensor.fault(f"has {len(binary):,} bytes, and the lengths of its elements add up to {end:,}.")
    return texts


def _labels(tensor: InputTensor, binary: memoryview | None, as_labels: bool) -> Column:
    cells: Sequence[object]
    if binary is None:
        try:
            cells = [cell[0] if isinstance(cell, tuple) else cell for cell in _CELLS.decode(tensor.data)]
        except msgspec.ValidationError:
            raise tensor.fault("must be a list of text, or of true and false.") from None
    elif tensor.datatype == "BOOL":
        _check_count(tensor, len(binary), unit="bytes")
        cells = list(map(bool, binary))
    else:
        cells = _texts(tensor, binary)
    _check_count(tensor, len(cells))
    try:
        return read_column(msgspec.json.encode(cells), as_labels)
    except InputError as fault:
        raise tensor.fault(str(fault)) from None


def _payloads(tensors: list[InputTensor], rest: memoryview) -> list[memoryview | None]:
    """Binary tensors follow the JSON, in its order."""
    payloads: list[memoryview | None] = []
    start = 0
    for tensor in tensors:
        if tensor.datatype not in (known := [*_NUMERIC, "BYTES", "BOOL"]):
            raise unknown_name(f"The input {quoted(tensor.name)}: the datatype", tensor.datatype, known)
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is None and (not tensor.data or opening(tensor.data) != "["):
            raise tensor.fault("needs a list as `data`, or the parameter binary_data_size.")
        payloads.append(None if size is None else rest[start : start + size])
        start += size or 0
    if start != len(rest):
        raise InputError(f"The inputs' binary_data_size add up to {start:,} bytes, and {len(rest):,} follow the JSON.")
    return payloads


def input_table(
    tensors: list[InputTensor], rest: memoryview, features: Sequence[Feature], settings: Settings
) -> Table | Array:
    """From one matrix with a column for each feature, under any name, or from a tensor for each column."""
    first, names = tensors[0], [feature.name for feature in features]
    settings.check_table(first.shape[0], sum(tensor.width for tensor in tensors))
    if not first.shape[0]:
        raise first.fault("has no rows. Give at least one.")
    payloads = _payloads(tensors, rest)
    if len(tensors) == 1 and first.datatype in _NUMERIC and (first.width != 1 or first.name not in names):
        if first.width != len(names):
            raise first.fault(f"has the shape {first.shape}. It needs [rows, {len(names)}], for {listed(names)}.")
        matrix = _numbers(first, payloads[0])
        plain = all(feature.type == "number" for feature in features)
        return matrix if plain else dict(zip(names, matrix.T, strict=True))
    labels = {feature.name for feature in features if feature.type == "category"}
    table: dict[str, Column] = {}
    for tensor, binary in zip(tensors, payloads, strict=True):
        if tensor.name in table:
            raise tensor.fault("is given twice.")
        if tensor.width != 1 or tensor.shape[0] != first.shape[0]:
            raise tensor.fault(f"has the shape {tensor.shape}. As a column it needs [{first.shape[0]}].")
        numeric = tensor.datatype in _NUMERIC
        table[tensor.name] = (
            _numbers(tensor, binary)[:, 0] if numeric else _labels(tensor, binary, tensor.name in labels)
        )
    return table


def raw_tensor(size: int, width: int) -> InputTensor:
    """Triton's raw request has no JSON: its body is the model's one input. `width` is 0 where there is no such one."""
    if not width:
        raise InputError("A raw binary request needs a model whose features are all numbers. Send a tensor for each.")
    rows, rest = divmod(size, row := width * _NUMERIC["FP64"].itemsize)
    if rest:
        raise InputError(
            f"A raw binary request holds rows of {width} FP64, of {row} bytes each. This one has {size:,}."
        )
    return InputTensor("X", [rows, width], "FP64", InputParameters(size))


def output_tensor(name: str, values: NDArray[Any], binary: bool) -> tuple[dict[str, object], memoryview]:
    """Its entry in the reply's JSON, and its bytes after that."""
    entry = {"name": name, "datatype": "BOOL" if values.dtype == bool else "FP64", "shape": [len(values)]}
    if not binary:
        return {**entry, "data": values}, memoryview(b"")
    payload = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8).data
    return {**entry, "parameters": {"binary_data_size": len(payload)}}, payload
