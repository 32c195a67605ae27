"""The catalogue's tables. Times are seconds since 1970. A change here needs a migration."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

REVISION = "0003"
"""The newest migration."""

metadata = MetaData()

# Sorted by bytes, whatever the database's locale.
Name = Text().with_variant(Text(collation="C"), "postgresql")

# One row. Each change to the models raises its generation.
catalogue = Table("catalogue", metadata, Column("generation", BigInteger, nullable=False), Column("storage_mark", Text))

# A name's row outlives its versions, so that their numbers are never used again.
names = Table(
    "names",
    metadata,
    Column("name", Name, primary_key=True),
    Column("last_number", Integer, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    Column("name", Name, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("fit_id", Name, nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
    Column("key", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("signature", Text, nullable=False),
    Column("request", Text),
    Column("notes", Text),
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", Name, primary_key=True),
    Column("alias", Name, primary_key=True),
    Column("number", Integer, nullable=False),
    ForeignKeyConstraint(["name", "number"], ["versions.name", "versions.number"]),
)

# Each alias's steps count from 1. One with no number removed the alias.
alias_moves = Table(
    "alias_moves",
    metadata,
    Column("name", Name, primary_key=True),
    Column("alias", Name, primary_key=True),
    Column("step", Integer, primary_key=True),
    Column("number", Integer),
    Column("moved_at", Double),
    Column("moved_by", Text),
)

# The queue, and its records. A row of the kind "prediction" has the model and the version that it uses.
fits = Table(
    "fits",
    metadata,
    Column("id", Name, primary_key=True),
    Column("model", Text),
    Column("state", Text, nullable=False),
    Column("progress", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("owner", Text),
    Column("lease_until", Double),
    Column("attempts", Integer, nullable=False),
    Column("version", Integer),
    Column("error_code", Text),
    Column("error_detail", Text),
    Column("retry_key", Text, unique=True),
    Column("fingerprint", Text),
    Column("job", Text),
    Column("kind", Text, nullable=False, server_default="fit"),
    Index("fits_by_state", "state", "id"),
    Index("fits_by_model", "model", "id"),
    Index("fits_by_end", "finished_at"),
)
QUEUED, RUNNING = fits.c.state == "queued", fits.c.state == "running"
UNFINISHED = QUEUED | RUNNING

# Shared by a fit's record and its version: it is needed while either exists.
results = Table(
    "results",
    metadata,
    Column("fit_id", Name, primary_key=True),
    Column("report", Text, nullable=False),
    Column("cv", LargeBinary),
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Name, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("key", Text, nullable=False, unique=True),
    Column("digest", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("retry_key", Text, unique=True),
    Column("fingerprint", Text),
    Column("summary", Text, nullable=False),
    Column("expires_at", Double),
    Index("datasets_by_expiry", "expires_at"),
)

# Files that nothing points at. One with no time is marked for deletion.
orphans = Table("loose_files", metadata, Column("key", Text, primary_key=True), Column("kept_until", Double))
