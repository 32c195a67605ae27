"""Model versions and their aliases."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from sqlalchemy import ColumnElement, Connection, RowMapping, bindparam, delete, exists, func, insert, select, update

from kernelwright.core.errors import listed, quoted
from kernelwright.service.errors import Conflict, NotFound
from kernelwright.service.names import Ref
from kernelwright.service.store import orphans
from kernelwright.service.store.blobs import Blob, Blobs
from kernelwright.service.store.database import Database
from kernelwright.service.store.job import NOTES, Job, Notes
from kernelwright.service.store.needs import needed_by, require_unneeded
from kernelwright.service.store.schema import alias_moves, aliases, catalogue, fits, names, results, versions


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    fit_id: str
    created_at: float
    blob: Blob
    signature: str
    """A `Signature`, as JSON."""
    report: str
    """A `FitReport`, as JSON."""
    request: str | None
    """As JSON. The first release did not keep it."""
    notes: Notes


@dataclass(frozen=True)
class Move:
    """One step in an alias's history."""

    step: int
    number: int | None
    moved_at: float | None
    moved_by: str | None


_VERSIONS = select(versions, results.c.report).join(results, results.c.fit_id == versions.c.fit_id)
_NEXT_GENERATION = update(catalogue).values(generation=catalogue.c.generation + 1)
_LAST_NUMBER = select(names.c.last_number).where(names.c.name == bindparam("model"))
_UPDATE_NAME = update(names).where(names.c.name == bindparam("model"))
_ADD_VERSION = insert(versions)


def _version(row: RowMapping) -> Version:
    blob = Blob(row["key"], row["digest"], row["size"])
    same = {name: row[name] for name in ("name", "number", "fit_id", "created_at", "signature", "report", "request")}
    return Version(blob=blob, notes=NOTES.validate_json(row["notes"] or "{}"), **same)


def _text(notes: Notes) -> str:
    return NOTES.dump_json(notes, exclude_none=True).decode()


def _moves_of(name: str, alias: str) -> ColumnElement[bool]:
    return (alias_moves.c.name == name) & (alias_moves.c.alias == alias)


def _record_move(connection: Connection, name: str, alias: str, number: int | None, by: str | None) -> None:
    """A request that is sent again, and so moves nothing, adds no step."""
    latest = select(alias_moves).where(_moves_of(name, alias)).order_by(alias_moves.c.step.desc()).limit(1)
    if (last := connection.execute(latest).first()) is None or last.number != number:
        move = Move(last.step + 1 if last else 1, number, time.time(), by)
        connection.execute(insert(alias_moves), {"name": name, "alias": alias} | asdict(move))


def _is_alias(name: str, alias: str) -> ColumnElement[bool]:
    return (aliases.c.name == name) & (aliases.c.alias == alias)


def publish(connection: Connection, name: str, fit_id: str, job: Job, blob: Blob, signature: str) -> int:
    """Add the name's next version, within the caller's transaction, and give its number."""
    connection.execute(_NEXT_GENERATION)
    orphans.adopt(connection, blob.key)
    number: int = (connection.scalar(_LAST_NUMBER, {"model": name}) or 0) + 1
    if number == 1:
        connection.execute(insert(names), {"name": name, "last_number": number})
    else:
        connection.execute(_UPDATE_NAME, {"model": name, "last_number": number})
    row = {"name": name, "number": number, "fit_id": fit_id, "created_at": time.time(), "signature": signature}
    connection.execute(_ADD_VERSION, row | asdict(blob) | {"request": job.request, "notes": _text(job.notes)})
    return number


def _resolve(connection: Connection, ref: Ref) -> Version:
    of_name = _VERSIONS.where(versions.c.name == ref.name).order_by(versions.c.number.desc()).limit(1)
    query = of_name
    if ref.number is not None:
        query = query.where(versions.c.number == ref.number)
    elif ref.alias is not None:
        target = select(aliases.c.number).where(_is_alias(ref.name, ref.alias))
        query = query.where(versions.c.number == target.scalar_subquery())
    if row := connection.execute(query).mappings().first():
        return _version(row)
    name = quoted(ref.name)
    if (newest := connection.execute(of_name).first()) is None:
        raise NotFound(f"There is no model {name}. GET /v1/models lists them, and a fit with `model` makes one.")
    if ref.alias is None:
        raise NotFound(f"Model {name} has no version {ref.number}. Its newest is {newest.number}.")
    known = listed(connection.scalars(select(aliases.c.alias).where(aliases.c.name == ref.name)).all())
    raise NotFound(f"Model {name} has no alias {quoted(ref.alias)}. It has {known or 'none'}.")


@dataclass(frozen=True)
class Models:
    database: Database
    blobs: Blobs
    orphans: orphans.Orphans

    def generation(self) -> int:
        """A number that changes whenever any reference may have come to mean another version."""
        with self.database.read() as connection:
            return int(connection.execute(select(catalogue.c.generation)).scalar_one())

    def resolve(self, ref: Ref) -> Version:
        with self.database.read() as connection:
            return _resolve(connection, ref)

    def newest(self, after: str | None, limit: int) -> list[Version]:
        """The newest version of each model, by name."""
        other = versions.alias()
        top = select(func.max(other.c.number)).where(other.c.name == names.c.name).scalar_subquery()
        query = _VERSIONS.join(names, (names.c.name == versions.c.name) & (versions.c.number == top))
        query = query.where(names.c.name > (after or "")).order_by(names.c.name).limit(limit)
        with self.database.read() as connection:
            return [_version(row) for row in connection.execute(query).mappings()]

    def versions(self, name: str, before: int | None, limit: int) -> list[Version]:
        """A model's versions, newest first."""
        query = _VERSIONS.where(versions.c.name == name).order_by(versions.c.number.desc()).limit(limit)
        if before is not None:
            query = query.where(versions.c.number < before)
        with self.database.read() as connection:
            _resolve(connection, Ref(name))
            return [_version(row) for row in connection.execute(query).mappings()]

    def aliases(self, models: Sequence[str]) -> dict[str, dict[str, int]]:
        found: dict[str, dict[str, int]] = {name: {} for name in models}
        query = select(aliases).where(aliases.c.name.in_(models)).order_by(aliases.c.alias)
        with self.database.read() as connection:
            for row in connection.execute(query):
                found[row.name][row.alias] = row.number
        return found

    def set_alias(self, name: str, alias: str, number: int, by: str | None = None) -> None:
        with self.database.write() as connection:
            connection.execute(_NEXT_GENERATION)
            _resolve(connection, Ref(name, number))
            if not connection.execute(update(aliases).where(_is_alias(name, alias)).values(number=number)).rowcount:
                connection.execute(insert(aliases), {"name": name, "alias": alias, "number": number})
            _record_move(connection, name, alias, number, by)

    def delete_alias(self, name: str, alias: str, by: str | None = None) -> None:
        with self.database.write() as connection:
            connection.execute(_NEXT_GENERATION)
            _resolve(connection, Ref(name, alias=alias))
            connection.execute(delete(aliases).where(_is_alias(name, alias)))
            _record_move(connection, name, alias, None, by)

    def moves(self, name: str, alias: str, before: int | None, limit: int) -> list[Move]:
        """Newest first. They outlast the alias and its versions, and go with the model."""
        columns = (alias_moves.c[column] for column in Move.__annotations__)
        query = select(*columns).where(_moves_of(name, alias)).order_by(alias_moves.c.step.desc()).limit(limit)
        if before is not None:
            query = query.where(alias_moves.c.step < before)
        with self.database.read() as connection:
            moves = [Move(*row) for row in connection.execute(query)]
            if not moves and before is None:
                _resolve(connection, Ref(name, alias=alias))
        return moves

    def annotate(self, ref: Ref, changes: Notes) -> Version:
        """Replace those of its notes that are given. An empty one is removed."""
        with self.database.write() as connection:
            version = _resolve(connection, ref)
            given = {name: value or None for name, value in asdict(changes).items() if value is not None}
            notes = replace(version.notes, **given)
            connection.execute(update(versions).where(versions.c.fit_id == version.fit_id).values(notes=_text(notes)))
        return replace(version, notes=notes)

    def delete(self, name: str, number: int | None) -> None:
        """One version that no alias points at or, with no number, all versions and aliases."""
        doomed = versions.c.name == name
        with self.database.write() as connection:
            connection.execute(_NEXT_GENERATION)
            _resolve(connection, Ref(name, number))
            if number is None:
                for table in aliases, alias_moves:
                    connection.execute(delete(table).where(table.c.name == name))
            else:
                doomed &= versions.c.number == number
                pointing = select(aliases.c.alias).where(aliases.c.name == name, aliases.c.number == number)
                if held := listed(connection.scalars(pointing).all()):
                    raise Conflict(f"{name}@{number} has the alias {held}. Move or delete the alias first.")
            used = select(versions.c.key).where(doomed, needed_by(versions.c.key).exists()).limit(1)
            if key := connection.scalar(used):
                require_unneeded(connection, key, "model")
            forgotten = select(versions.c.fit_id).where(doomed, ~exists().where(fits.c.id == versions.c.fit_id))
            connection.execute(delete(results).where(results.c.fit_id.in_(forgotten)))
            keys = connection.scalars(select(versions.c.key).where(doomed)).all()
            connection.execute(delete(versions).where(doomed))
            orphans.mark_for_deletion(connection, keys)
        self.orphans.remove(keys)
