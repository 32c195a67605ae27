"""What a worker is given, and what it gives back."""

import json
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from pydantic import ConfigDict, TypeAdapter, with_config

from kernelwright.core.spec import FitSpec, Interval
from kernelwright.service.store.blobs import Blob
from kernelwright.service.store.table_files import Inline, Joined, files_of

Role = Literal["data", "test", "holdout"]
JobKind = Literal["fit", "prediction"]


@dataclass(frozen=True)
class Notes:
    """What its owner says of a version. Unlike the rest of it, they can be changed."""

    description: str | None = None
    tags: dict[str, str] | None = None


NOTES = TypeAdapter(Notes)
_SPEC = TypeAdapter(FitSpec)


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True)
class Job:
    """Kept in the catalogue, as JSON, until its fit ends."""

    kind: ClassVar[JobKind] = "fit"
    spec: FitSpec
    tables: dict[Role, Blob | Inline | Joined]
    notes: Notes = Notes()
    datasets: dict[Role, str | list[str]] = field(default_factory=dict)
    """The ids of those tables that are datasets."""
    format: Literal[1] = 1

    @property
    def request(self) -> str:
        """As JSON, with its defaults filled in, and without the tables that were written out in it."""
        request = _SPEC.dump_python(self.spec, mode="json", exclude_none=True)
        for role, dataset in self.datasets.items():
            if role == "holdout":
                request["cv"]["data"] = dataset
            else:
                request[role] = dataset
        return json.dumps(request)

    @property
    def files(self) -> list[Blob]:
        return [blob for table in self.tables.values() for blob in files_of(table)]

    @property
    def own_files(self) -> list[str]:
        """The tables that came with the request, and go with the job."""
        return [blob.key for blob in self.files if blob.key.startswith("inputs/")]


@dataclass(frozen=True)
class PredictionJob:
    """Kept as a `Job` is. Its model and its datasets cannot be deleted meanwhile."""

    kind: ClassVar[JobKind] = "prediction"
    model: Blob
    parts: list[Blob]
    rows: int
    interval: Interval | None = None
    slopes: bool = False
    quantiles: list[float] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    expires_in: float | None = None

    @property
    def files(self) -> list[Blob]:
        return [self.model, *self.parts]

    @property
    def own_files(self) -> list[str]:
        return []


JOB = TypeAdapter[Job | PredictionJob](Job | PredictionJob)


@dataclass(frozen=True)
class Product:
    """A `FitReport`, a `CvReport` and a `Signature` as JSON, and the model's file if one was asked for."""

    report: str
    cv: bytes | None
    signature: str
    blob: Blob | None


@dataclass(frozen=True)
class Answered:
    """A prediction's table: its file, its `TableSummary` as JSON, and the number of rows under each flag."""

    blob: Blob
    summary: str
    rows: int
    flags: dict[str, int]


Success = Product | Answered
