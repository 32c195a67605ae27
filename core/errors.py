"""The ways a fit or a prediction is refused. Each message is written for the person who asked."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice


class InputError(ValueError):
    """The data or a setting cannot be used. The message names it and says what would be accepted."""


class CellError(InputError):
    """One cell is at fault. Its row counts from 0, and a caller who numbers the rows otherwise can restate that."""

    def __init__(self, before: str, row: int, after: str, table: str = "data") -> None:
        super().__init__(before, row, after, table)
        self.row, self.table = row, table

    def __str__(self) -> str:
        return self.stated(f"row {self.row}")

    def stated(self, place: str) -> str:
        return f"{self.args[0]}{place}{self.args[2]}"


@contextmanager
def reading(table: str) -> Iterator[None]:
    """Marks a faulty cell as one of this table's: `data`, `test` or `cv.data`."""
    try:
        yield
    except CellError as error:
        error.table = table
        raise


class BudgetError(InputError):
    """No method can do the work within the limits. The message says what would make it possible."""


class ConvergenceError(InputError):
    """An iteration did not reach its answer. The message says which setting would help."""


def quoted(text: str) -> str:
    """Users' text, cut short enough for a message."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(names: Iterable[str], most: int = 12) -> str:
    shown = [quoted(name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


def suggestion(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name[:100], [candidate[:100] for candidate in known], n=1)
    return f" Did you mean {quoted(close[0])}?" if close else ""


def unknown_name(what: str, name: str, known: Iterable[str]) -> InputError:
    names = list(known)
    among = listed(names) or "any: there are none"
    return InputError(f"{what} {quoted(name)} is not among {among}.{suggestion(name, names)}")
