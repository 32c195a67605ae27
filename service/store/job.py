"""What a worker is given, and what it gives back."""

from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter

from kernelwright.core.spec import FitSpec
from kernelwright.service.store.blobs import Blob

Role = Literal["data", "test", "holdout"]


@dataclass(frozen=True)
class Job:
    """Kept in the catalogue, as JSON, until its fit ends."""

    spec: FitSpec
    tables: dict[Role, Blob]
    format: Literal[1] = 1

    @property
    def own_files(self) -> list[str]:
        """The tables that came with the request, and go with the job."""
        return [blob.key for blob in self.tables.values() if blob.key.startswith("inputs/")]


JOB = TypeAdapter(Job)


@dataclass(frozen=True)
class Product:
    """A `FitReport`, a `CvReport` and a `Signature` as JSON, and the model's file if one was asked for."""

    report: str
    cv: bytes | None
    signature: str
    blob: Blob | None
