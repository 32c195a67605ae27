"""Positive-definite kernels. Importing a module here registers its kernels under their names."""

from kernelwright.core.kernels import dot, periodic, stationary
from kernelwright.core.kernels.base import KERNELS, Kernel, Scaled

__all__ = ["KERNELS", "Kernel", "Scaled", "dot", "periodic", "stationary"]
