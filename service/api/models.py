"""/v1/models: versions and aliases."""

import asyncio
import json
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from kernelwright.core.errors import InputError
from kernelwright.core.report import CvReport
from kernelwright.service.access import Right
from kernelwright.service.api import examples
from kernelwright.service.api.bodies import AliasRequest, NotesRequest
from kernelwright.service.api.documentation import NamePath, RefPath, documented_body
from kernelwright.service.api.guard import key_of
from kernelwright.service.api.problems import problem_responses
from kernelwright.service.api.replies import Alias, AliasMove, ModelSummary, ModelVersion, Page, Paged, reply
from kernelwright.service.api.requests import Parts, adapter, parse_json, read_body
from kernelwright.service.errors import Conflict, Damaged
from kernelwright.service.names import Ref, alias_name, model_name
from kernelwright.service.parts import Service
from kernelwright.service.store.models import Version

router = APIRouter(prefix="/v1/models", tags=["models"])

AliasPath = Annotated[str, Path(openapi_examples={"example": {"value": "production"}})]


class ModelPage(Page[ModelSummary]):
    """A page of models."""


class VersionPage(Page[ModelVersion]):
    """A page of one model's versions."""


class AliasMovePage(Page[AliasMove]):
    """A page of one alias's history."""


def _fields(version: Version) -> dict[str, object]:
    identity = {"model": version.name, "version": version.number, "created_at": version.created_at}
    return {"notices": [], **json.loads(version.report), **identity}


def _described(version: Version, aliases: dict[str, int]) -> ModelVersion:
    own = [alias for alias, number in aliases.items() if number == version.number]
    fields = _fields(version) | json.loads(version.signature) | {"aliases": own, "fit": version.fit_id}
    fields |= vars(version.notes)
    if version.request is not None:
        fields |= {"request": (request := json.loads(version.request))}
        fields["datasets" if isinstance(request.get("data"), list) else "dataset"] = request.get("data")
    described: ModelVersion = adapter(ModelVersion).validate_python(fields)
    return described


def _summary(version: Version, aliases: dict[str, int]) -> ModelSummary:
    kind = json.loads(version.report)["estimator"]["kind"]
    summary: ModelSummary = adapter(ModelSummary).validate_python(_fields(version) | {"aliases": aliases, "kind": kind})
    return summary


@router.get("", response_model=ModelPage)
def list_models(query: Paged, service: Parts) -> Response:
    """The models, by name."""
    models = service.store.models
    newest, cursor = query.cut(models.newest(query.cursor, query.limit + 1), lambda version: version.name)
    aliases = models.aliases([version.name for version in newest])
    return reply(ModelPage(items=[_summary(version, aliases[version.name]) for version in newest], next_cursor=cursor))


@router.get("/{ref}", response_model=ModelVersion, responses=problem_responses(404))
def get_model(ref: RefPath, service: Parts) -> Response:
    """A version's settings, inputs and errors."""
    version = service.store.models.resolve(Ref.parse(ref))
    return reply(_described(version, service.store.models.aliases([version.name])[version.name]))


def _annotate(service: Service, ref: Ref, body: bytes) -> ModelVersion:
    version = service.store.models.annotate(ref, parse_json(body, NotesRequest, service.settings).notes)
    return _described(version, service.store.models.aliases([version.name])[version.name])


@router.patch(
    "/{ref}",
    response_model=ModelVersion,
    responses=problem_responses(400, 404, 413),
    openapi_extra=documented_body(NotesRequest, examples.NOTES),
)
async def annotate_model(ref: RefPath, request: Request, service: Parts) -> Response:
    """Change a version's description or tags."""
    return reply(await asyncio.to_thread(_annotate, service, Ref.parse(ref), await read_body(request)))


@router.get("/{ref}/cv", response_model=CvReport, responses=problem_responses(404))
def get_model_cv(ref: RefPath, service: Parts) -> Response:
    """Every candidate that was tried for a version, with its held-out error."""
    version = service.store.models.resolve(Ref.parse(ref))
    return Response(service.store.results.cv(version.fit_id), media_type="application/json")


@router.get("/{name}/versions", response_model=VersionPage, responses=problem_responses(404))
def list_versions(name: NamePath, query: Paged, service: Parts) -> Response:
    """A model's versions, newest first."""
    found = service.store.models.versions(model_name(name), query.number, query.limit + 1)
    versions, cursor = query.cut(found, lambda version: version.number)
    aliases = service.store.models.aliases([name])[name]
    return reply(VersionPage(items=[_described(version, aliases) for version in versions], next_cursor=cursor))


@router.delete("/{ref}", status_code=204, responses=problem_responses(404, 409))
async def delete_model(
    ref: RefPath,
    service: Parts,
    all_versions: Annotated[bool, Query(description="Needed to delete a whole model, aliases and all.")] = False,
) -> None:
    """Delete one version, such as `ozone@3`, or a whole model. Version numbers are never used again."""
    parsed = Ref.parse(ref)
    if parsed.alias is not None:
        raise InputError(
            f"Delete a version by its number, or the alias at /v1/models/{parsed.name}/aliases/{parsed.alias}."
        )
    if all_versions != (parsed.number is None):
        raise InputError(
            f"Name one version, as in {parsed.name}@3, or delete them all with {parsed.name}?all_versions=true."
        )
    await asyncio.to_thread(service.store.models.delete, parsed.name, parsed.number)
    service.serving.changed()


def _sender(request: Request) -> str | None:
    return key.fingerprint if (key := key_of(request.scope)) else None


def _move_alias(service: Service, name: str, alias: str, body: bytes, by: str | None) -> int:
    number = parse_json(body, AliasRequest, service.settings).version
    try:
        service.serving.read(service.store.models.resolve(Ref(name, number)))
    except Damaged as error:
        raise Conflict(f"The alias was not moved, since that version does not load. {error}") from None
    service.store.models.set_alias(name, alias, number, by)
    return number


@router.put(
    "/{name}/aliases/{alias}",
    response_model=Alias,
    responses=problem_responses(400, 404, 409, 413),
    openapi_extra=documented_body(AliasRequest, examples.ALIAS),
)
async def set_alias(name: NamePath, alias: AliasPath, request: Request, service: Parts) -> Response:
    """Point an alias at a version, to promote it or to roll back. The version must load."""
    body = await read_body(request)
    number = await asyncio.to_thread(_move_alias, service, model_name(name), alias_name(alias), body, _sender(request))
    service.serving.changed()
    return reply(Alias(model=name, alias=alias, version=number))


@router.delete("/{name}/aliases/{alias}", status_code=204, responses=problem_responses(404))
async def delete_alias(name: NamePath, alias: AliasPath, request: Request, service: Parts) -> None:
    """Remove an alias. Its version stays."""
    await asyncio.to_thread(service.store.models.delete_alias, model_name(name), alias_name(alias), _sender(request))
    service.serving.changed()


@router.get("/{name}/aliases/{alias}/history", response_model=AliasMovePage, responses=problem_responses(404))
def list_alias_moves(name: NamePath, alias: AliasPath, query: Paged, request: Request, service: Parts) -> Response:
    """Where an alias has pointed, newest first."""
    found = service.store.models.moves(model_name(name), alias_name(alias), query.number, query.limit + 1)
    moves, cursor = query.cut(found, lambda move: move.step)
    named = (key := key_of(request.scope)) is None or key.right is Right.WRITE  # A fingerprint helps to guess a key.
    items = [
        {"version": move.number, "moved_at": move.moved_at, "key": move.moved_by if named else None} for move in moves
    ]
    return reply(AliasMovePage.model_validate({"items": items, "next_cursor": cursor}))
