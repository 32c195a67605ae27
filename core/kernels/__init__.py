"""Positive-definite kernels. Importing a module here registers its kernels under their names."""

from kernelwright.core.kernels import additive, dot, periodic, stationary, walks
from kernelwright.core.kernels.base import KERNELS, Kernel, Scaled
from kernelwright.core.kernels.sum import Sum

__all__ = ["KERNELS", "Kernel", "Scaled", "Sum", "additive", "dot", "periodic", "stationary", "walks"]
