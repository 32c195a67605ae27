"""Kernel sums and factorisations that never hold more of the kernel matrix than they need."""
