"""The schemas of replies. What a fit reports is the core's own classes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

import msgspec
import numpy as np
from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field
from pydantic.dataclasses import dataclass
from starlette.responses import Response

from kernelwright.core.errors import InputError
from kernelwright.core.report import FitReport, Kind, Metrics, Notice
from kernelwright.service.api.requests import adapter
from kernelwright.service.errors import Failure
from kernelwright.service.names import NUMBER
from kernelwright.service.store.fits import State
from kernelwright.service.store.model_files import Signature
from kernelwright.service.summary import TableSummary

Item = TypeVar("Item")
Record = TypeVar("Record")

DOCUMENTED = ConfigDict(use_attribute_docstrings=True)
ENCODER = msgspec.json.Encoder(enc_hook=np.ndarray.tolist)


def reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """A field whose default is None is left out when it has no value. One without a default is null."""
    return Response(
        adapter(type(content)).dump_json(content, exclude_defaults=True), status, headers, "application/json"
    )


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class FitResult(FitReport):
    """What was fitted, how, and how well."""

    notices: list[Notice] = field()
    model: str | None = None
    """With `version`, absent where the fit stored no model."""
    version: int | None = None


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class _Queued:
    id: str
    state: State
    progress: float
    """The share done, from 0 to 1."""
    model: str | None = None
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    attempts: int
    """How often it was started. More than once means that a server died under it."""
    error: Failure | None = None


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class Fit(_Queued):
    """A fit, and its result once it has succeeded."""

    result: FitResult | None = None


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class BackgroundResult:
    model: str
    version: int
    dataset: str
    """The id of the dataset that holds the answers, in the input's order."""
    rows: int
    flags: dict[str, int]
    """The number of rows under each flag that has any."""


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class BackgroundPrediction(_Queued):
    """A prediction in the background, and its result once it has succeeded."""

    model: str = field()
    version: int
    result: BackgroundResult | None = None


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class ModelVersion(Signature, FitResult):
    """One version of a model."""

    model: str = field()
    version: int = field()
    aliases: list[str]
    """Those that point at this version."""
    fit: str
    """The id of the fit that made it."""
    created_at: datetime
    dataset: str | None = None
    """The id of the dataset that it was fitted on, which may since have been deleted."""
    datasets: list[str] | None = None
    """In place of `dataset`, where the fit listed its parts."""
    request: dict[str, Any] | None = None
    """The fit's request, with its defaults filled in, and without the tables that were written out in it."""
    description: str | None = None
    tags: dict[str, str] | None = None


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class ModelSummary:
    """A model, as of its newest version."""

    model: str
    version: int
    aliases: dict[str, int]
    """Each alias, and the version that it points at."""
    kind: Kind
    target: str
    features: list[str]
    created_at: datetime


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class Alias:
    model: str
    alias: str
    version: int


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class AliasMove:
    """One step in an alias's history."""

    version: int | None
    """Null where the alias was removed."""
    moved_at: datetime | None = None
    """Absent for a move that an earlier release made."""
    key: str | None = None
    """The fingerprint of the key that moved it. Only a full key sees it."""


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class Dataset(TableSummary):
    """A stored table. Its id may stand wherever a table goes."""

    id: str
    created_at: datetime
    expires_at: datetime | None = None


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class Answers:
    """For one target."""

    predictions: list[float | None]
    flags: dict[str, list[int]]
    """The rows, counted from 0, under each flag that has any: `extrapolated`, `far_from_data`, `empty_window`,
    `missing_input`, `filled_input`, `unseen_category`, `no_interval`, `no_slope`, `overflow`, `not_data`,
    `unit_exposure`."""
    lower: list[float | None] | None = None
    upper: list[float | None] | None = None
    slopes: dict[str, list[float | None]] | None = None
    lower_slopes: dict[str, list[float | None]] | None = None
    """With `upper_slopes`, the slopes' confidence bounds, where an interval of either kind was asked for too."""
    upper_slopes: dict[str, list[float | None]] | None = None
    quantiles: dict[str, list[float | None]] | None = None
    """By probability."""
    labels: list[str | None] | None = None
    """A classifier's likeliest label. With three or more, `predictions` is its probability."""
    probabilities: dict[str, list[float | None]] | None = None
    """By label."""


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class Predictions(Answers):
    """One answer for each row, in order. A row with no answer is null, and listed under the flag that says why."""

    model: str
    version: int
    targets: dict[str, Answers] | None = None
    """For a list of targets, each one's. The other fields are the first's."""
    notices: list[Notice] | None = None
    """What the reader of a file decided or left out."""


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class Score(Metrics):
    """Error on labelled rows: `mse` to `r2` for a regression, `log_loss` to `auc` for a classification."""

    model: str
    version: int
    notices: list[Notice] | None = None
    """What the reader of a file decided or left out."""


class Page(BaseModel, Generic[Item]):
    model_config = DOCUMENTED

    items: list[Item]
    next_cursor: str | None
    """Send it as `cursor` for the next page. Null on the last one."""


class PageQuery(BaseModel):
    model_config = DOCUMENTED

    limit: int = Field(100, ge=1, le=1000)
    """The most items to give."""
    cursor: str | None = Field(None, pattern=r"^[A-Za-z0-9._-]{1,100}$")
    """The last page's `next_cursor`."""

    @property
    def number(self) -> int | None:
        """The cursor of a list that is in the order of numbers."""
        if self.cursor is not None and not re.fullmatch(NUMBER, self.cursor):
            raise InputError("cursor is not one of this list's. Send the last page's next_cursor.")
        return None if self.cursor is None else int(self.cursor)

    def cut(self, records: Sequence[Record], key: Callable[[Record], object]) -> tuple[Sequence[Record], str | None]:
        """From up to one record more than the limit: this page's, and the next one's cursor."""
        return records[: self.limit], str(key(records[self.limit - 1])) if len(records) > self.limit else None


Paged = Annotated[PageQuery, Query()]
