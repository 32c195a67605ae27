"""Where a version came from, its notes, the history of aliases, and datasets that expire."""

from alembic import op
from sqlalchemy import Column, Double, Integer, Text, text

from kernelwright.service.store.retries import unquoted

revision = "0002"
down_revision = "0001"

Name = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("versions", Column("request", Text))
    op.add_column("versions", Column("notes", Text))
    op.add_column("datasets", Column("expires_at", Double))
    op.create_index("datasets_by_expiry", "datasets", ["expires_at"])
    op.create_table(
        "alias_moves",
        Column("name", Name, primary_key=True),
        Column("alias", Name, primary_key=True),
        Column("step", Integer, primary_key=True),
        Column("number", Integer),
        Column("moved_at", Double),
        Column("moved_by", Text),
    )
    op.execute("INSERT INTO alias_moves (name, alias, step, number) SELECT name, alias, 1, number FROM aliases")
    for table in "fits", "datasets":
        _unquote_retry_keys(table)


def _unquote_retry_keys(table: str) -> None:
    """They were kept as they were sent. Where both spellings were used, the bare one keeps the key."""
    connection = op.get_bind()
    free = f"NOT EXISTS (SELECT 1 FROM {table} WHERE retry_key = :bare)"
    rename = text(f"UPDATE {table} SET retry_key = :bare WHERE retry_key = :sent AND {free}")
    for sent in connection.scalars(text(f"SELECT retry_key FROM {table} WHERE retry_key LIKE '\"%'")).all():
        connection.execute(rename, {"sent": sent, "bare": unquoted(sent)})
