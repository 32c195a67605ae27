"""From the body of a fit's request to a queued job. What can be refused now is, so that nothing is stored for it."""

import numpy as np
from msgspec import Raw

from kernelwright.core.data.features import find_name
from kernelwright.core.data.table import Table
from kernelwright.core.fitting import check
from kernelwright.core.runtime import using
from kernelwright.core.spec import FitSpec
from kernelwright.service.api.bodies import FitRequest
from kernelwright.service.api.requests import parse_json, retry_of
from kernelwright.service.api.stored import Stored, find_stored, names_datasets
from kernelwright.service.api.tables import find_table, training_table
from kernelwright.service.jobs.orders import fit_runtime
from kernelwright.service.parts import Service
from kernelwright.service.row_numbers import naming_rows
from kernelwright.service.settings import MIB
from kernelwright.service.store.job import Role
from kernelwright.service.tables.json_tables import JsonTable, opening
from kernelwright.service.tables.json_text import FIELDS

Source = JsonTable | Stored

_MOST_CHECKED = 2 * MIB
"""Larger tables are checked by the worker alone, which has the time and the memory for it."""


def submit(service: Service, body: bytes, key: str | None) -> str:
    """Queue a fit, and give its id. Blocks."""
    if (retry := retry_of(key, body)) and (first := service.store.fits.find(retry)):
        return first
    request = parse_json(body, FitRequest, service.settings)
    spec, sources = request.spec, _sources(service, request)
    used = _used_columns(service, spec, sources["data"])
    for source in sources.values():
        if isinstance(source, Stored):
            source.check(used)
    if sum(map(_size, sources.values())) <= _MOST_CHECKED:
        tables = {role: _table(service, source) for role, source in sources.items()}
        data, test, holdout = tables["data"], tables.get("test"), tables.get("holdout")
        with using(fit_runtime(service.settings)), naming_rows(data, test, holdout):
            check(data, spec, test=test, holdout=holdout)
    kept = {
        role: source.source if isinstance(source, Stored) else _kept(source, used) for role, source in sources.items()
    }
    fit_id = service.store.fits.submit(request.model, spec, kept, retry, request.notes)
    service.runner.wake()
    return fit_id


def _sources(service: Service, request: FitRequest) -> dict[Role, Source]:
    def source(text: Raw, role: str) -> Source:
        if request.X is not None and opening(text) == "{" and (fields := FIELDS.decode(text)).keys() == {"X", "y"}:
            return training_table(service.settings, fields["X"], fields["y"])
        if role == "data" and names_datasets(text):
            return find_stored(service, text, role, whole=False)
        return find_table(service, text, role)

    sources: dict[Role, Source] = {}
    if request.X is not None and request.y is not None:
        sources["data"] = training_table(service.settings, request.X, request.y)
    if request.data is not None:
        sources["data"] = source(request.data, "data")
    if request.test is not None:
        sources["test"] = source(request.test, "test")
    if request.cv is not None and request.cv.data is not None:
        sources["holdout"] = source(request.cv.data, "cv.data")
    return sources


def _size(source: Source) -> int:
    return source.size if isinstance(source, Stored) else 8 * source.rows * len(source)


def _table(service: Service, source: Source) -> Table:
    return source.read(service.store.datasets) if isinstance(source, Stored) else source


def _used_columns(service: Service, spec: FitSpec, data: Source) -> set[str]:
    names = dict.fromkeys(data.names if isinstance(data, Stored) else data, ())
    others = {find_name(names, name, role) for role, name in spec.roles.items()}
    others |= {find_name(names, name, "target") for name in spec.targets}
    labelled = {find_name(names, name, "categories") for name in spec.categories or []}
    features = names.keys() - others if spec.features is None else spec.features
    service.settings.check_limit("max_features", len(features), "The fit has {} features")
    return others | labelled | {find_name(names, name, "features") for name in features}


def _kept(table: JsonTable, used: set[str]) -> Table:
    """The core forgives letter case and outer spaces in a column's name, so whatever it might match is kept."""
    wanted = {name.strip().casefold() for name in used}
    kept = {name: table[name] for name in table if name.strip().casefold() in wanted}
    if len(kept) >= len(wanted):
        return kept
    # The worker may refuse it for the column that it lacks, and must then name those that it has.
    return dict.fromkeys(table, np.full(table.rows, np.nan)) | kept
