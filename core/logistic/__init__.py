"""Kernel logistic regression, on the factor K ≈ LLᵀ that kernel ridge uses."""
