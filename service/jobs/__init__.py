"""Fits, run in worker processes."""
