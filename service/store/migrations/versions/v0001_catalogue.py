"""The first catalogue."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, ForeignKeyConstraint, Integer, LargeBinary, Text

revision = "0001"
down_revision = None

Name = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table("catalogue", Column("generation", BigInteger, nullable=False), Column("storage_mark", Text))
    op.create_table("loose_files", Column("key", Text, primary_key=True), Column("kept_until", Double))
    op.create_table(
        "names",
        Column("name", Name, primary_key=True),
        Column("last_number", Integer, nullable=False),
    )
    op.create_table(
        "versions",
        Column("name", Name, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("fit_id", Name, nullable=False, unique=True),
        Column("created_at", Double, nullable=False),
        Column("key", Text, nullable=False),
        Column("digest", Text, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("signature", Text, nullable=False),
    )
    op.create_table(
        "aliases",
        Column("name", Name, primary_key=True),
        Column("alias", Name, primary_key=True),
        Column("number", Integer, nullable=False),
        ForeignKeyConstraint(["name", "number"], ["versions.name", "versions.number"]),
    )
    op.create_table(
        "fits",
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
    )
    op.create_table(
        "results",
        Column("fit_id", Name, primary_key=True),
        Column("report", Text, nullable=False),
        Column("cv", LargeBinary),
    )
    op.create_table(
        "datasets",
        Column("id", Name, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("key", Text, nullable=False, unique=True),
        Column("digest", Text, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("retry_key", Text, unique=True),
        Column("fingerprint", Text),
        Column("summary", Text, nullable=False),
    )
    op.create_index("fits_by_state", "fits", ["state", "id"])
    op.create_index("fits_by_model", "fits", ["model", "id"])
    op.create_index("fits_by_end", "fits", ["finished_at"])
    op.execute("INSERT INTO catalogue (generation) VALUES (0)")
