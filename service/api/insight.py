"""/v1/models/{ref}/effects and /residuals"""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from pydantic.dataclasses import dataclass

from kernelwright.core.data.features import find_name
from kernelwright.core.data.table import Categories, Column
from kernelwright.core.explain import averages
from kernelwright.core.model import Model
from kernelwright.core.records import HeldOutRows
from kernelwright.core.report import Effects, Notice
from kernelwright.core.spec import Interval
from kernelwright.service.api.answering import Step, attended
from kernelwright.service.api.documentation import RefPath
from kernelwright.service.api.problems import problem_responses
from kernelwright.service.api.replies import DOCUMENTED, reply
from kernelwright.service.api.requests import Parts, header
from kernelwright.service.api.streaming import in_pieces, json_pieces
from kernelwright.service.api.table_replies import ARROW, CSV, JSON, preferred_type, table_headers
from kernelwright.service.errors import NotFound
from kernelwright.service.pool import Lane

router = APIRouter(prefix="/v1/models", tags=["models"])


class TargetQuery(BaseModel):
    model_config = DOCUMENTED

    target: str | None = None
    """One of a list of targets. By default the first."""

    def chosen(self, model: Model) -> Model:
        each = model.targets or {model.target.name: model}
        return each[find_name(dict.fromkeys(each, ()), self.target or model.target.name, "target")]


class EffectsQuery(TargetQuery):
    level: float = Field(Interval.level, gt=0, lt=1)
    """The share of cases that the bounds should cover."""


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class ModelEffects(Effects):
    """What a model learned."""

    model: str
    version: int


@dataclass(frozen=True, kw_only=True, config=DOCUMENTED)
class HeldOutResiduals:
    """An entry in each list for each training row."""

    model: str
    version: int
    row: list[int]
    """As a text file or a workbook numbers it, and otherwise counted from 0."""
    target: list[float] | list[str]
    prediction: list[float | None]
    """By a fit that did not see the row; null if it was never held out. For two labels the positive one's
    probability, and for more that of the row's own."""
    residual: list[float | None]
    notices: list[Notice] | None = None


def effects_lane(model: Model) -> Lane:
    return max(Lane.for_seconds(averages.seconds(model)), Lane.MEDIUM)


@router.get("/{ref}/effects", response_model=ModelEffects, responses=problem_responses(404, 429))
async def effects(ref: RefPath, query: Annotated[EffectsQuery, Query()], request: Request, service: Parts) -> Response:
    """Each number's average slope and each label's average contrast, with intervals and the feature's importance."""
    loaded = await service.serving.get(ref)
    model, version = query.chosen(loaded.model), loaded.version

    def work() -> Response:
        found = averages.effects(model, query.level)
        return reply(ModelEffects(model=version.name, version=version.number, **vars(found)))

    return await attended(request, [loaded], Step(effects_lane(model), work))


def _columns(rows: HeldOutRows, classes: tuple[str, ...] | None) -> dict[str, Column]:
    target = Categories(rows.y.astype(np.int32), classes) if classes else rows.y
    truth = 1.0 if classes and len(classes) > 2 else rows.y
    return {"target": target, "prediction": rows.predicted, "residual": truth - rows.predicted}


def _as_table(rows: HeldOutRows, columns: dict[str, Column], media_type: str) -> bytes:
    import polars as pl  # It is slow to import.

    from kernelwright.service.tables.writing import write_arrow, write_csv

    return (write_csv if media_type == CSV else write_arrow)({"row": pl.Series(rows.numbers), **columns})


@router.get(
    "/{ref}/residuals",
    response_model=HeldOutResiduals,
    responses={200: {"content": {CSV: {}, ARROW: {}}}} | problem_responses(404, 429),
)
async def residuals(ref: RefPath, query: Annotated[TargetQuery, Query()], request: Request, service: Parts) -> Response:
    """Each training row's number, target and held-out prediction. It needs a full key. `Accept` may ask for a table."""
    loaded = await service.serving.get(ref)
    model, version, media_type = (
        query.chosen(loaded.model),
        loaded.version,
        preferred_type(header(request, b"accept") or JSON),
    )
    if (rows := model.held_out) is None:
        raise NotFound("This model keeps no held-out predictions. Fit it again, with `cv`.")
    notices = []
    if len(rows.y) < rows.total:
        notices.append(Notice("rows_sampled", f"These are {len(rows.y):,} of {rows.total:,} rows, drawn at random."))

    def work() -> Response:
        columns = _columns(rows, classes := model.target.classes)
        if media_type != JSON:
            headers = table_headers(f"{version.name}@{version.number}", notices)
            return Response(_as_table(rows, columns, media_type), headers=headers, media_type=media_type)
        document: dict[str, object] = {"model": version.name, "version": version.number, "row": rows.numbers, **columns}
        if classes:
            document["target"] = np.array(classes, dtype=object)[rows.y.astype(np.intp)]
        return in_pieces(json_pieces(document | ({"notices": notices} if notices else {})), JSON)

    return await attended(request, [loaded], Step(Lane.MEDIUM, work))
