import pytest

from kernelwright.core.runtime import serial_blas


@pytest.fixture(autouse=True)
def _serial_oracles():
    """BLAS threads spin while they wait, which on a busy machine makes the oracles many times slower."""
    with serial_blas:
        yield
