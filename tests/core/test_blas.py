"""Overlapping holders of the BLAS limit, where it is the process's and where it is each thread's."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kernelwright.core import blas
from kernelwright.core.blas import BlasLimit
from kernelwright.core.runtime import Runtime, threaded, using


class PerThread(threading.local):
    """As MKL and OpenMP behave."""

    num_threads = 4

    def set_num_threads(self, count):
        self.num_threads = count


def test_overlapping_holders_leave_the_real_library_as_they_found_it():
    def limits():
        return [library.num_threads for library in blas.libraries()]

    before, serial, lent = limits(), BlasLimit(1), BlasLimit(2)
    with ThreadPoolExecutor(1) as other:
        lent.__enter__()
        other.submit(serial.__enter__).result()
        lent.__exit__()
        assert set(other.submit(limits).result()) == {1}
        other.submit(serial.__exit__).result()
    assert limits() == before


def test_a_limit_for_each_thread_reaches_helpers_and_is_restored_in_each(monkeypatch):
    library, together = PerThread(), threading.Barrier(2, timeout=30)
    monkeypatch.setattr(blas, "libraries", lambda: {library: True})

    def limit(_):
        together.wait()
        return library.num_threads

    with using(Runtime(threads=2)):
        assert threaded(limit, [0, 1]) == [1, 1]
    with ThreadPoolExecutor(1) as other:
        with BlasLimit(1):
            other.submit(BlasLimit(1).__enter__).result()
        assert library.num_threads == 4
        other.submit(BlasLimit(1).__exit__).result()
        assert other.submit(lambda: library.num_threads).result() == 4


@pytest.mark.parametrize("inner", [1, 2])
def test_limits_nest(inner):
    library = next(iter(blas.libraries()))
    with BlasLimit(1):
        with BlasLimit(inner):
            assert library.num_threads == inner
        assert library.num_threads == 1
