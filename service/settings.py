"""Every setting, stated once. Each is a `KERNELWRIGHT_*` variable and, but for the secrets, a flag."""

import re
import sys
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from kernelwright.core.errors import BudgetError
from kernelwright.service import machine

MIB, GIB = 2**20, 2**30
_CELL_BYTES = 64
"""Of memory for each cell. Reading a file takes up to five times its table's 8, before its request can be refused."""


def _split(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaSeparated = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]


def _path_prefix(path: str) -> str:
    if not re.fullmatch(r"(/[\w.~-]+)*/?", path, re.ASCII):
        raise ValueError("write a path such as /models, of letters, digits, '.', '_', '~' and '-'")
    return path.removesuffix("/")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="KERNELWRIGHT_",
        env_ignore_empty=True,
        frozen=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs a key."""
    port: int = Field(8000, ge=0, le=65535)
    """The port to listen on."""
    root_path: Annotated[str, AfterValidator(_path_prefix)] | None = None
    """The path, such as `/models`, that a proxy serves this under and strips from each request."""
    drain_time: PositiveInt = 20
    """The seconds that a stopping server gives the requests in hand."""
    data_dir: Path = Path("kernelwright-data")
    """The folder of the catalogue, the models and the datasets."""
    database_url: str | None = Field(None, repr=False, pattern=r"^postgres(ql)?(\+psycopg)?://")
    """A `postgresql://` URL, to keep the catalogue and the queue there."""
    storage_url: str | None = Field(None, repr=False, pattern="^(s3|file)://")
    """An `s3://` or `file://` URL, to keep the models and the datasets there."""
    dask_scheduler: str | None = Field(None, pattern="^(tcp|tls)://")
    """A Dask scheduler's `tcp://` address, to spread long fits over its cluster."""

    api_keys: CommaSeparated = Field((), repr=False)
    """Bearer keys, separated by commas."""
    read_keys: CommaSeparated = Field((), repr=False)
    """Bearer keys that may only read, predict and score."""
    predict_keys: CommaSeparated = Field((), repr=False)
    """Bearer keys that may only predict, for rows that they send."""
    allow_anonymous: bool = False
    """Serve beyond loopback without a key."""
    allowed_hosts: CommaSeparated = ()
    """Host names, beside loopback's, that a server without a key answers to."""

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """`info` logs every request but the probes; `warning` only faults."""
    log_format: Literal["json", "text"] = Field(default_factory=lambda: "text" if sys.stderr.isatty() else "json")
    """`json` or `text`; by default text on a terminal."""
    metric_models: NonNegativeInt = 100
    """The models that a process names in its metrics. Those that it meets later share the label `(other)`."""

    workers: PositiveInt = 1
    """The processes that answer requests. They share the cores and the memory."""
    cores: PositiveInt = Field(default_factory=machine.cores)
    """The cores to use; by default all that the process has."""
    memory: ByteSize = Field(default_factory=lambda: ByteSize(machine.memory()), gt=0)
    """The memory to share out; by default all that the process has."""
    fit_workers: NonNegativeInt = Field(default_factory=lambda known: _fit_workers(known["cores"], known["memory"]))
    """The fits that may run at once, each in a process of its own. 0 leaves them to `kernelwright worker`."""
    fit_memory: ByteSize = Field(
        default_factory=lambda known: ByteSize(max(256 * MIB, known["memory"] * 0.6 // (known["fit_workers"] or 1))),
        ge=128 * MIB,
    )
    """The memory at which a fit's process is stopped."""
    fit_time_budget: PositiveFloat = 30.0
    """The seconds that a fit aims to stay within. Past them it estimates, and says so."""
    fit_time_limit: PositiveFloat = 600.0
    """The seconds at which a fit is stopped."""
    fit_attempts: PositiveInt = 3
    """How often a fit is started, if the server that runs it keeps dying."""
    fit_lease: float = Field(30.0, ge=1)
    """The seconds of silence from a server after which another takes up its fits."""
    fit_retention: PositiveFloat = 30 * 86_400.0
    """The seconds that the record of an ended fit, and its idempotency key, are kept."""
    predict_time_limit: PositiveFloat = 300.0
    """The seconds that a prediction may take. One that is expected to take longer is refused at once."""
    model_cache: ByteSize = Field(default_factory=lambda known: ByteSize(min(2 * GIB, known["memory"] // 10)))
    """The memory that loaded models may hold."""

    max_body: ByteSize = Field(ByteSize(512 * MIB), gt=0)
    """The size of a request's body."""
    body_timeout: PositiveFloat = 60.0
    """The seconds that a client may pause in the middle of a body, or of reading a large reply."""
    max_nesting: int = Field(32, ge=1, le=100)
    """The depth of a JSON body."""
    max_rows: PositiveInt = 5_000_000
    """The rows of a table."""
    max_columns: PositiveInt = 2_000
    """The columns of a table."""
    max_cells: PositiveInt = Field(default_factory=lambda known: min(50_000_000, known["memory"] // _CELL_BYTES))
    """The rows of a table times its columns."""
    max_features: PositiveInt = 500
    """The features of a model."""
    max_candidates: PositiveInt = 100_000
    """The candidates of a search."""
    max_queue: PositiveInt = 1_000
    """The fits that may wait for a worker."""
    max_pending: PositiveInt = 64
    """The large requests that a process may have in hand."""

    def check_limit(self, limit: str, found: int, subject: str) -> None:
        """Refuse `found` past the setting named `limit`. `subject` has a place for the number."""
        if found > (most := getattr(self, limit)):
            raise BudgetError(f"{subject.format(f'{found:,}')}, and the limit is {most:,} ({variable(limit)}).")

    def check_table(self, rows: int, columns: int) -> None:
        self.check_limit("max_rows", rows, "The table has {} rows")
        self.check_limit("max_columns", columns, "The table has {} columns")
        self.check_limit("max_cells", rows * columns, "The table has {} cells")


def _fit_workers(cores: int, memory: int) -> int:
    """Two where memory allows, so that a small fit need not wait for a large one, and up to four on many cores."""
    return max(1, min(max(2, cores // 4), 4, memory // GIB))


def variable(setting: str) -> str:
    return f"KERNELWRIGHT_{setting.upper()}"
