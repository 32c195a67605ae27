"""Kernel regression on arrays."""
