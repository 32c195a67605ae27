"""The schemas of request bodies. The settings in them are the core's own classes."""

from dataclasses import field
from typing import Annotated, Any, TypeVar

from msgspec import Raw
from pydantic import AfterValidator, ConfigDict, Field, PlainValidator, ValidationInfo, WithJsonSchema
from pydantic.dataclasses import dataclass

from kernelwright.core.errors import InputError
from kernelwright.core.spec import Average, CrossValidation, FitSpec, Interval, Member
from kernelwright.service.names import NAME, model_name
from kernelwright.service.store.job import Notes
from kernelwright.service.tables.reading.options import LIST

Base = TypeVar("Base")

STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True)


def _text_of_table(position: int | None, info: ValidationInfo[list[Raw]]) -> Raw:
    if position is None:
        raise InputError("data is required, and may not be null.")
    return info.context[position]


_CELL = {"anyOf": [{"type": kind} for kind in ("number", "string", "boolean", "null")]}
_CELLS = {"type": "array", "items": _CELL, "minItems": 1}
_ROW = {"type": "object", "additionalProperties": _CELL}
_COLUMNS = {"type": "object", "additionalProperties": _CELLS, "minProperties": 1, "description": "Columns."}
_ROWS = {"type": "array", "items": _ROW, "minItems": 1, "description": "Rows."}
_INDEXED = {"type": "object", "additionalProperties": _ROW, "minProperties": 1, "description": "pandas' default."}
_SPLIT = {
    "type": "object",
    "properties": {"columns": _CELLS, "data": {"type": "array", "items": _CELLS}},
    "required": ["columns", "data"],
    "description": "pandas' `split`.",
}
_DATASET = {"type": "string", "description": "A dataset's id."}
_PARTS = {"type": "array", "items": {"type": "string"}, "minItems": 1, "description": "Datasets' ids, as one table."}
_MATRIX = {"type": "array", "items": {"anyOf": [_CELLS, *_CELL["anyOf"]]}, "minItems": 1}

# `requests.parse_json` keeps these as text, and hands them over through the validation's context.
_Bulk = Annotated[Raw, PlainValidator(_text_of_table)]
TableText = Annotated[_Bulk, WithJsonSchema({"anyOf": [_COLUMNS, _ROWS, _INDEXED, _SPLIT, _DATASET, _PARTS]})]
MatrixText = Annotated[_Bulk, WithJsonSchema(_MATRIX)]
ColumnText = Annotated[_Bulk, WithJsonSchema(_CELLS)]
ModelName = Annotated[str, AfterValidator(model_name), WithJsonSchema({"type": "string", "pattern": f"^{NAME}$"})]


def _narrowed(value: object, base: type[Base], **changes: object) -> Base:
    return base(**{name: getattr(value, name) for name in base.__annotations__} | changes)


@dataclass(frozen=True, kw_only=True, config=STRICT)
class CvRequest(CrossValidation):
    """How rows are held out."""

    data: TableText | None = None
    """The table that `holdout` scores."""


@dataclass(frozen=True, kw_only=True, config=STRICT)
class AverageRequest(Average):
    """The weighted mean of several models. Without weights, their held-out errors set them."""

    members: list[Annotated[Member, Field(discriminator="kind")]]


@dataclass(frozen=True, kw_only=True, config=STRICT)
class _Rows:
    data: TableText | None = None
    """An object of columns, a list of rows, a dataset's id, or a list of ids."""
    X: MatrixText | None = None
    """In place of `data`: rows of values in the order of the model's inputs, or a flat list for one feature."""

    def __post_init__(self) -> None:
        if self.data is None and self.X is None:
            raise InputError("data is required: an object of columns, a list of rows or a dataset's id. Or give X.")
        if self.data is not None and self.X is not None:
            raise InputError("data and X both hold the table: give one of them.")


@dataclass(frozen=True, kw_only=True, config=STRICT)
class ScoreRequest(_Rows):
    """Labelled rows."""

    y: ColumnText | None = None
    """The target's values, beside `X`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.X is None) != (self.y is None):
            raise InputError("X and y go together. With `data`, the target is one of its columns.")


@dataclass(frozen=True, kw_only=True, config=STRICT)
class _Wanted:
    interval: Interval | None = None
    slopes: bool = False
    """Whether to give the curve's slope along each feature."""
    quantiles: list[float] | None = None
    """Probabilities, such as [0.05, 0.5], at which to give the quantiles of a new observation."""


@dataclass(frozen=True, kw_only=True, config=STRICT)
class PredictRequest(_Wanted, _Rows):
    """The rows to predict."""


@dataclass(frozen=True, kw_only=True, config=STRICT)
class BackgroundRequest(_Wanted):
    """Stored rows to predict in the background."""

    model: str
    """`ozone`, `ozone@3` or `ozone@production`: the version that it means when the request is accepted."""
    data: Annotated[_Bulk, WithJsonSchema({"anyOf": [_DATASET, _PARTS]})]
    """A dataset's id, or a list of them."""
    keep: Annotated[str, Field(pattern=LIST, max_length=10_000)] | list[str] = ""
    """Columns to copy to the answers: a list, names between commas, or `*` for all."""
    expires_in: Annotated[float, Field(gt=0, le=10**9)] | None = None
    """The seconds after which to delete the answers, from when they are ready."""


_Short = Annotated[str, Field(max_length=250)]


@dataclass(frozen=True, kw_only=True, config=STRICT)
class NotesRequest:
    """What to say of a version. A field that is given replaces the last, and an empty one removes it."""

    description: Annotated[str, Field(max_length=5_000)] | None = None
    tags: Annotated[dict[_Short, _Short], Field(max_length=50)] | None = None
    """Names and values of your own, such as a commit or a ticket."""

    @property
    def notes(self) -> Notes:
        return Notes(self.description, self.tags)


@dataclass(frozen=True, kw_only=True, config=STRICT)
class FitRequest(NotesRequest, ScoreRequest, FitSpec):
    """A table, the roles of its columns, and the model to fit. `X` and `y` are the columns x0, x1, ... and y."""

    model: ModelName | None = None
    """The name to store the model under, as its next version. Without one only the results are stored."""
    target: str | list[str] = field(default_factory=str)
    """The column to predict, or a list of columns of numbers. Required with `data`."""
    estimator: Annotated[Member | AverageRequest, Field(discriminator="kind")] | None = None
    """By default an average of sums of kernels."""
    cv: CvRequest | None = None
    """Runs when something is to be chosen, or when it is given."""
    test: TableText | None = None
    """Labelled rows to measure the fitted model on."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.X is None and not self.target:
            raise InputError("target is required: name the column of `data` to predict.")
        if self.X is not None and self.target not in ("", "y"):
            raise InputError("target does not go with X and y, where the target is y: leave it out.")
        FitSpec.__post_init__(self)
        if self.model is None and (self.description or self.tags):
            raise InputError("description and tags are kept with a version, so they need `model`.")

    @property
    def spec(self) -> FitSpec:
        cv = self.cv and _narrowed(self.cv, CrossValidation)
        estimator = _narrowed(self.estimator, Average) if isinstance(self.estimator, Average) else self.estimator
        return _narrowed(self, FitSpec, target=self.target or "y", cv=cv, estimator=estimator)


@dataclass(frozen=True, kw_only=True, config=STRICT)
class DatasetRequest:
    """A table to keep."""

    data: Annotated[_Bulk, WithJsonSchema({"anyOf": [_COLUMNS, _ROWS, _INDEXED, _SPLIT]})]
    """An object of columns, or a list of rows."""


@dataclass(frozen=True, kw_only=True, config=STRICT)
class AliasRequest:
    """Where an alias is to point."""

    version: Annotated[int, Field(ge=1, lt=10**9)]


BODIES: tuple[type[Any], ...] = (
    FitRequest,
    PredictRequest,
    BackgroundRequest,
    ScoreRequest,
    DatasetRequest,
    AliasRequest,
    NotesRequest,
)
