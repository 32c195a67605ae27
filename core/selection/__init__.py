"""Choosing among settings: folds, scores, searches and averages."""
