"""/v1/models/{ref}/plots. Each drawing imports its own module, so that matplotlib does not slow the service's start."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from kernelwright.core.explain.averages import effects
from kernelwright.core.report import CvReport
from kernelwright.service.api.answering import Step, attended
from kernelwright.service.api.documentation import RefPath
from kernelwright.service.api.insight import EffectsQuery, TargetQuery, effects_lane
from kernelwright.service.api.problems import problem_responses
from kernelwright.service.api.requests import Parts, adapter
from kernelwright.service.names import NUMBER
from kernelwright.service.plots.options import CvOptions, FitOptions, Format
from kernelwright.service.pool import Lane
from kernelwright.service.serving import Loaded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}
_HEADERS = {"Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'"}
_PICTURE: dict[int | str, dict[str, Any]] = {
    200: {"description": "The picture.", "content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}
}

router = APIRouter(
    prefix="/v1/models/{ref}/plots",
    tags=["plots"],
    default_response_class=Response,
    responses=_PICTURE | problem_responses(404, 429),
)


def _title(loaded: Loaded) -> str:
    return f"{loaded.version.name}@{loaded.version.number}"


def _drawing(draw: "Callable[[], Figure]", format: Format) -> Step:
    def work() -> Response:
        from kernelwright.service.plots.canvas import render

        return Response(render(draw, format), headers=_HEADERS, media_type=_MEDIA_TYPES[format])

    return Step(Lane.PLOT, work)


class FitQuery(FitOptions, TargetQuery):
    """Of any one of a list of targets."""


@router.get("/fit.{format}")
async def plot_fit(
    ref: RefPath, format: Format, options: Annotated[FitQuery, Query()], request: Request, service: Parts
) -> Response:
    """The training and test rows, the curve and its band: a panel for each feature, or a surface for a pair."""
    subject = await service.serving.get(ref)
    shown = [subject]
    for other in options.compare:
        own = re.fullmatch(f"({NUMBER})|@(.*)", other)
        shown.append(await service.serving.get(f"{subject.version.name}@{own[1] or own[2]}" if own else other))

    def draw() -> "Figure":
        from kernelwright.service.plots.fit import draw_fit

        return draw_fit({_title(loaded): options.chosen(loaded.model) for loaded in shown}, options)

    return await attended(request, shown, _drawing(draw, format))


@router.get("/effects.{format}")
async def plot_effects(
    ref: RefPath, format: Format, query: Annotated[EffectsQuery, Query()], request: Request, service: Parts
) -> Response:
    """Each feature's average effect with its interval, and its importance."""
    loaded = await service.serving.get(ref)
    model = query.chosen(loaded.model)

    def work() -> Step:
        found = effects(model, query.level)

        def draw() -> "Figure":
            from kernelwright.service.plots.effects import draw_effects

            return draw_effects(_title(loaded), model, found, query.level)

        return _drawing(draw, format)

    return await attended(request, [loaded], Step(effects_lane(model), work))


@router.get("/cv.{format}")
async def plot_cv(
    ref: RefPath, format: Format, options: Annotated[CvOptions, Query()], request: Request, service: Parts
) -> Response:
    """Held-out error against each tuned setting, with each fold's error and the choice; a heat map for two."""
    loaded = await service.serving.get(ref)

    def draw() -> "Figure":
        from kernelwright.service.plots.cv import draw_cv

        report = adapter(CvReport).validate_json(service.store.results.cv(loaded.version.fit_id))
        return draw_cv(_title(loaded), report, options)

    return await attended(request, [loaded], _drawing(draw, format))


@router.get("/residuals.{format}")
async def plot_residuals(
    ref: RefPath, format: Format, query: Annotated[TargetQuery, Query()], request: Request, service: Parts
) -> Response:
    """Residuals against the fitted values, and observed against predicted."""
    loaded = await service.serving.get(ref)

    def draw() -> "Figure":
        from kernelwright.service.plots.residuals import draw_residuals

        return draw_residuals(_title(loaded), query.chosen(loaded.model))

    return await attended(request, [loaded], _drawing(draw, format))
