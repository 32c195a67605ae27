"""Fits on tables that are read a chunk at a time, and never held whole."""
