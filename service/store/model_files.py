"""A model as a stored file, and what the catalogue keeps of it so that reading about it needs no file."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import TypeAdapter

from kernelwright.core.data.features import Feature
from kernelwright.core.model import Model
from kernelwright.core.packing import pack, unpack
from kernelwright.service.errors import Damaged
from kernelwright.service.store.blobs import Blob, Blobs

_MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True)
class Input:
    """A feature or the exposure, as it was in training."""

    name: str
    type: Literal["number", "date", "category"]
    min: float | str | None = None
    """With `max`, the training range of a number or a date. A row outside a feature's is flagged `extrapolated`."""
    max: float | str | None = None
    levels: list[str] | None = None
    """A category's labels."""


@dataclass(frozen=True, kw_only=True)
class Signature:
    inputs: list[Input]
    """In the order that `X` follows."""
    classes: list[str] | None = None
    """A classifier's labels, of two, the positive one last."""


SIGNATURE = TypeAdapter(Signature)


def _input(feature: Feature) -> Input:
    if feature.type == "category":
        return Input(feature.name, feature.type, levels=list(feature.levels))
    if feature.type == "number":
        return Input(feature.name, feature.type, float(feature.low), float(feature.high))
    ends = np.rint(np.array([feature.low, feature.high]) * _MICROSECONDS_A_DAY).astype("datetime64[us]")
    return Input(feature.name, feature.type, *np.datetime_as_string(ends, unit="auto").tolist())


def signature_of(model: Model) -> Signature:
    classes = model.target.classes
    return Signature(inputs=[_input(feature) for feature in model.inputs], classes=list(classes) if classes else None)


def put_model(blobs: Blobs, key: str, model: Model) -> Blob:
    return blobs.put(key, *pack(model))


def get_model(blobs: Blobs, blob: Blob, what: str) -> Model:
    header, arrays = blobs.get(blob, what)
    try:
        return unpack(header, dict(arrays))
    except (ValueError, KeyError) as error:
        raise Damaged(f"The file of {what} cannot be read by this release. {error}") from error
