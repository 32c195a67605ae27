"""How many threads BLAS may use, where several threads ask at once."""

import threading
from functools import cache

import scipy.linalg  # noqa: F401  Loads scipy's own BLAS, so that the controller finds it.
from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

_lock = threading.Lock()
_requests: dict[int, list[int]] = {}
"""Each thread's nested limits, the innermost last."""
_originals: dict[tuple[int | None, LibController], int] = {}
"""By the thread that a limit belongs to, or None where it is the whole process's."""


@cache
def libraries() -> dict[LibController, bool]:
    """With whether each one's limit is per thread, as under MKL and OpenMP."""
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return {each: each.info(debugging_info=True)["thread_limit_scope"] == "current_thread" for each in found}


def _apply(thread: int) -> None:
    """A process-wide limit is the highest that any thread asks for. The last to leave restores the original."""
    for library, per_thread in libraries().items():
        key = thread if per_thread else None, library
        asked = [limits[-1] for owner, limits in _requests.items() if owner == thread or not per_thread]
        _originals.setdefault(key, library.num_threads)
        library.set_num_threads(max(asked) if asked else _originals.pop(key))
    OpenBLASController.clear_controlling_thread()  # Otherwise threadpoolctl ignores every other thread's calls.


class BlasLimit:
    """A context that may be nested, and entered by any number of threads."""

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def __enter__(self) -> None:
        with _lock:
            limits = _requests.setdefault(thread := threading.get_ident(), [])
            limits.append(self._threads)
            if limits[-2:-1] != [self._threads]:
                _apply(thread)

    def __exit__(self, *_: object) -> None:
        with _lock:
            limits = _requests[thread := threading.get_ident()]
            limits.pop()
            if not limits:
                del _requests[thread]
            if limits[-1:] != [self._threads]:
                _apply(thread)
