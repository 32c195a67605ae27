"""What finished fits reported."""

from dataclasses import dataclass

from sqlalchemy import select

from kernelwright.service.errors import NotFound
from kernelwright.service.store.database import Database
from kernelwright.service.store.schema import results


@dataclass(frozen=True)
class Results:
    database: Database

    def cv(self, fit_id: str) -> bytes:
        """A `CvReport`, as JSON."""
        with self.database.read() as connection:
            report: bytes | None = connection.scalar(select(results.c.cv).where(results.c.fit_id == fit_id))
        if report is None:
            raise NotFound("This fit was not cross-validated, since it had nothing to choose. Fit again with `cv`.")
        return report
