"""Predictions share the queue with fits."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("fits", Column("kind", Text, nullable=False, server_default="fit"))
