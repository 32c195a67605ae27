"""Kernel sums, K(Q, X) @ V, without storing K."""
