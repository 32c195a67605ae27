"""The catalogue (SQL) and the files that it points at (an object store)."""
