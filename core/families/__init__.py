"""Families: how a target scatters about its mean. Importing a module here registers its families under their names."""

from kernelwright.core.families.base import FAMILIES, Family
from kernelwright.core.families.exponential import Binomial, Gaussian, Poisson
from kernelwright.core.families.multinomial import Multinomial

__all__ = ["FAMILIES", "Binomial", "Family", "Gaussian", "Multinomial", "Poisson"]
