"""Kernel ridge, and the kernels and factorisations that kernel logistic shares with it."""
