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

REVISION = "0001"
"""The newest migration."""

metadata = MetaData()

# One row, raised by each change to the models. Updating it first puts those changes in a line, on any database.
generation = Table("generation", metadata, Column("value", BigInteger, nullable=False))

# A name's row outlives its versions, so that their numbers are never used again.
names = Table(
    "names",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_number", Integer, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    Column("name", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("fit_id", Text, nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
    Column("key", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("signature", Text, nullable=False),
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("alias", Text, primary_key=True),
    Column("number", Integer, nullable=False),
    ForeignKeyConstraint(["name", "number"], ["versions.name", "versions.number"]),
)

fits = Table(
    "fits",
    metadata,
    Column("id", Text, primary_key=True),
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
    Column("job", Text),
    Index("fits_by_state", "state", "id"),
)

# Shared by a fit's record and its version: it is needed while either exists.
results = Table(
    "results",
    metadata,
    Column("fit_id", Text, primary_key=True),
    Column("report", Text, nullable=False),
    Column("cv", LargeBinary),
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("key", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("summary", Text, nullable=False),
)
