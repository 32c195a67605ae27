"""A model as a JSON string and plain arrays, and back. Nothing that is read can name code to run."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kernelwright.core.estimators
import kernelwright.core.streaming.patches  # noqa: F401  These two register every stored class.
from kernelwright.core.data.encoder import Encoder
from kernelwright.core.families import Binomial
from kernelwright.core.model import Model
from kernelwright.core.stored import STORED

FORMAT_VERSION = 2
Arrays = dict[str, NDArray[Any]]


def pack(model: Model) -> tuple[str, Arrays]:
    tags = {cls: tag for tag, cls in STORED.items()}
    arrays: Arrays = {}
    alike: dict[object, list[str]] = {}

    def kept(array: NDArray[Any]) -> str:
        """Equal arrays, such as the rows of several targets, are stored once."""
        names = alike.setdefault((array.dtype, array.shape, array.flat[:: array.size // 16 + 1].tobytes()), [])
        for name in names:
            if arrays[name] is array or np.array_equal(arrays[name], array, equal_nan=array.dtype.kind == "f"):
                return name
        names.append(name := f"a{len(arrays)}")
        arrays[name] = array
        return name

    def encoded(value: object) -> object:
        if isinstance(value, np.ndarray):
            return {"array": kept(value)}
        if is_dataclass(value):
            parts = {field.name: encoded(getattr(value, field.name)) for field in fields(value)}
            return {"type": tags[type(value)], "fields": parts}
        if isinstance(value, tuple):
            return {"tuple": [encoded(entry) for entry in value]}
        if isinstance(value, list):
            return [encoded(entry) for entry in value]
        if isinstance(value, dict):
            return {"dict": {name: encoded(entry) for name, entry in value.items()}}
        return value.item() if isinstance(value, np.generic) else value

    return json.dumps({"format": FORMAT_VERSION, "model": encoded(model)}), arrays


def _from_format_1(tag: str, parts: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    parts = {{"space": "kernel", "curve": "predictor"}.get(name, name): part for name, part in parts.items()}
    if tag == "space":
        return parts.pop("name"), {name: part for name, part in parts.items() if part is not None}
    if tag == "probability":
        return "linked_curve", {"expansion": parts["logit"], "family": Binomial()}
    if tag == "model":
        encoder = Encoder(parts.pop("features"), parts.pop("target"))
        return tag, parts | {"encoder": encoder, "weighs_precision": False}
    return tag, parts


def unpack(text: str, arrays: Arrays) -> Model:
    def decoded(value: object) -> Any:
        match value:
            case {"array": name}:
                return arrays[name]
            case list():
                return [decoded(entry) for entry in value]
            case {"dict": entries}:
                return {name: decoded(entry) for name, entry in entries.items()}
            case {"tuple": entries}:
                return tuple(decoded(entry) for entry in entries)
            case {"type": tag, "fields": parts}:
                parts = {name: decoded(part) for name, part in parts.items()}
                tag, parts = _from_format_1(tag, parts) if document["format"] == 1 else (tag, parts)
                return STORED[tag](**parts)
        return value

    document = json.loads(text)
    if document["format"] > FORMAT_VERSION:
        raise ValueError(f"The model has format {document['format']}, from a newer release: upgrade Kernelwright.")
    model: Model = decoded(document["model"])
    return model
