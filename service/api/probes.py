"""/healthz and /readyz, which need no key, and /metrics."""

from contextlib import suppress
from typing import Literal

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from kernelwright.service.api.problems import problem_responses
from kernelwright.service.api.requests import Parts
from kernelwright.service.errors import Unavailable
from kernelwright.service.health import Cause
from kernelwright.service.metrics import exposition

router = APIRouter(tags=["operations"])


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    causes: list[Cause] | None = None


@router.get("/healthz", response_model_exclude_none=True)
async def healthz() -> Health:
    """The process answers."""
    return Health(status="ok")


@router.get("/readyz", response_model_exclude_none=True)
async def readyz(service: Parts) -> Health:
    """The server listens only once its workers are warm. It is `degraded` while anything in `causes` ails it.

    That is still a 200, since loaded models go on predicting, and all replicas would be taken out at once.
    """
    causes = [cause for cause, present in service.health.causes.items() if present]
    return Health(status="degraded", causes=causes) if causes else Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse, responses=problem_responses(401, 403))
def metrics(service: Parts) -> Response:
    """Prometheus metrics, summed over the server's processes."""
    fits = None
    with suppress(Unavailable):
        if service.serving.catalogue_up and not service.store.database.damage:
            fits = service.store.fits.counts()
    return Response(exposition(fits, service.health.causes.items()), media_type=CONTENT_TYPE_PLAIN_0_0_4)
