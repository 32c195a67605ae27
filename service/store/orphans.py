"""Orphaned files, which nothing points at: those being written, and those being deleted.

A file is noted here before it is written, and again by the transaction that drops the last pointer to it. Only noted
files are ever removed. The storage is never listed, so an empty, old or foreign catalogue cannot cost anyone a model.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from kernelwright.service.errors import Unavailable
from kernelwright.service.store.blobs import Kind, new_key
from kernelwright.service.store.clock import NOW
from kernelwright.service.store.database import Database
from kernelwright.service.store.schema import orphans
from kernelwright.service.store.storage import Storage

WRITING_TIME = 3600.0
"""Seconds after which a file's writer is taken for dead."""
_BATCH = 200

_MARKED = orphans.c.kept_until.is_(None)
_RESERVE = insert(orphans).values(kept_until=NOW + bindparam("seconds"))
_ADOPT = delete(orphans).where(orphans.c.key == bindparam("adopted"), ~_MARKED)


def reserve(connection: Connection, kind: Kind, seconds: float = WRITING_TIME) -> str:
    """The key for a file that will be adopted within these seconds, or else removed."""
    connection.execute(_RESERVE, {"key": (key := new_key(kind)), "seconds": seconds})
    return key


def adopt(connection: Connection, key: str) -> None:
    """Keep a reserved file, in the transaction that points at it."""
    if not connection.execute(_ADOPT, {"adopted": key}).rowcount:
        raise Unavailable("A file took so long to store that it was given up. Try again.")


def mark_for_deletion(connection: Connection, keys: Collection[str]) -> None:
    """Give up adopted files, in the transaction that stops pointing at them."""
    if keys:
        connection.execute(insert(orphans), [{"key": key} for key in keys])


@dataclass(frozen=True)
class Orphans:
    database: Database
    storage: Storage

    @contextmanager
    def writing(self, kind: Kind, count: int) -> Iterator[list[str]]:
        """Keys for new files. Those that the block does not adopt are removed."""
        keys = []
        if count:
            with self.database.write(durable=False) as connection:
                keys = [reserve(connection, kind) for _ in range(count)]
        try:
            yield keys
        finally:
            self.abandon(keys)

    def remove(self, keys: Collection[str]) -> None:
        """Free the room of marked files now, if that can be done. `sweep` makes sure of it."""
        with suppress(Unavailable):
            for key in keys:
                self.storage.remove(key)

    def abandon(self, keys: Collection[str]) -> None:
        """Give up reserved files. One that was adopted, by a commit whose answer was lost, is safe from this."""
        if keys:
            with suppress(Unavailable):
                with self.database.write() as connection:
                    marked = connection.scalars(select(orphans.c.key).where(orphans.c.key.in_(keys))).all()
                    connection.execute(update(orphans).where(orphans.c.key.in_(marked)).values(kept_until=None))
                self.remove(marked)

    def sweep(self) -> bool:
        """Remove a batch of the files that are marked for deletion or overdue, and say whether there may be more."""
        with self.database.write() as connection:
            connection.execute(update(orphans).where(orphans.c.kept_until < NOW).values(kept_until=None))
            keys = connection.scalars(select(orphans.c.key).where(_MARKED).limit(_BATCH)).all()
        for key in keys:
            self.storage.remove(key)
        with self.database.write(durable=False) as connection:
            connection.execute(delete(orphans).where(orphans.c.key.in_(keys)))
        return len(keys) == _BATCH
