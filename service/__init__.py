"""The HTTP service around the core."""

import os

# An idle OpenBLAS thread spins for 2²⁶ cycles, on a core that the next step needs. It reads this as numpy loads.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
