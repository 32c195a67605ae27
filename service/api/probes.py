"""/healthz and /readyz, which need no key."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from kernelwright.service.api.problems import problem_responses
from kernelwright.service.api.requests import Parts

router = APIRouter(tags=["probes"])


class Health(BaseModel):
    status: Literal["ok"]


@router.get("/healthz")
async def healthz() -> Health:
    """The process answers."""
    return Health(status="ok")


@router.get("/readyz", responses=problem_responses(503))
def readyz(service: Parts) -> Health:
    """The catalogue answers too. The server starts to listen only once its workers are warm."""
    service.store.models.generation()
    return Health(status="ok")
