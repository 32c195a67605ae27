"""The database's clock, in seconds since 1970. Leases use it, so replicas need not agree on the time."""

from sqlalchemy import Double
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now, "sqlite")
def _on_sqlite(*_: object, **__: object) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(_Now, "postgresql")
def _on_postgres(*_: object, **__: object) -> str:
    return "date_part('epoch', statement_timestamp())"


NOW = _Now()
