"""The files that unfinished jobs have still to read."""

from sqlalchemy import ColumnElement, Connection, Select, select

from kernelwright.service.errors import Conflict
from kernelwright.service.store.schema import UNFINISHED, fits


def needed_by(key: ColumnElement[str] | str) -> Select[str]:
    return select(fits.c.id).where(UNFINISHED, fits.c.job.contains(key))


def require_unneeded(connection: Connection, key: str, what: str) -> None:
    if user := connection.execute(needed_by(key).add_columns(fits.c.kind).limit(1)).first():
        raise Conflict(f"{user.kind.title()} {user.id} still needs this {what}. Wait for it, or cancel it.")
