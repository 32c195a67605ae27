"""Idempotency: a request that is sent again gets what it made the first time."""

import re
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Table, select

from kernelwright.core.errors import InputError, quoted


@dataclass(frozen=True)
class Retry:
    key: str
    """The client's name for the request. It is remembered for as long as what the request made."""
    fingerprint: str
    """A digest of the request."""


def unquoted(key: str) -> str:
    """The Idempotency-Key draft sends a key as a string of RFC 8941, in quotes. Many clients send it bare."""
    string = re.fullmatch(r'"((?:[^"\\]|\\["\\])+)"', key)
    return re.sub(r"\\(.)", r"\1", string[1]) if string else key


def columns(retry: Retry | None) -> dict[str, str]:
    return {"retry_key": retry.key, "fingerprint": retry.fingerprint} if retry else {}


def first_made(
    connection: Connection, table: Table, retry: Retry | None, *conditions: ColumnElement[bool]
) -> str | None:
    """The id of the row that this request has already made, if any."""
    if retry is None:
        return None
    query = select(table.c.id, table.c.fingerprint).where(table.c.retry_key == retry.key, *conditions)
    row = connection.execute(query).first()
    if row is not None and row.fingerprint != retry.fingerprint:
        raise InputError(
            f"The idempotency key {quoted(retry.key)} was used for a different request. "
            "Send that request unchanged, or choose a new key."
        )
    return row.id if row else None
