"""Alembic migrations of the catalogue. A released one never changes."""
