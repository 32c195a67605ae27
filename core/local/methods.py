"""Answers a question by the quickest method, and again carefully wherever that one is in doubt."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.linalg.boxes import nearby_order
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.local.block import tiled
from kernelwright.core.local.cell_sums import CHUNK
from kernelwright.core.local.gaps import CROWD, interpolated
from kernelwright.core.local.line import Line
from kernelwright.core.local.means import quick_means
from kernelwright.core.local.rates import CELL_SECONDS, SETUP_SECONDS, careful_pair_seconds, line_seconds, seconds
from kernelwright.core.local.sites import Sites
from kernelwright.core.local.smoother import VALUE, Question, Smoother, Smoothing
from kernelwright.core.local.windows import among_nearest, batches, careful, line_windows
from kernelwright.core.runtime import current, spread, stage, threaded

_BLOCK_QUERIES = 256
_BLOCK_PAIRS = 500_000
_MANY_PAIRS = 20_000_000
"""Fewer take too little time to give up any digits for."""
_CLUSTER_TASK_SECONDS = 0.04
_NEAREST, _MOST_NEAREST = 32, 2_048
_WORTH_A_TREE = 40
"""The queries whose whole windows cost as much as building it."""
_REUSES = 20
"""How many questions a Gaussian's gathered sites are taken to serve."""

Answers = tuple[Array, Mask]
"""With which of them are in doubt."""


def answer(smoother: Smoother, question: Question) -> Array:
    """Rows `VALUE`, `PRECISION` and `EXTRA`, and a column per query. Held-out queries come in their sites' order."""
    if len(question) * len(smoother.sites) * careful_pair_seconds(smoother) < SETUP_SECONDS:
        return careful(smoother, question, slice(None))
    order = None if question.own is not None else _order(smoother, question)
    ordered = question if order is None else question.take(order)
    if not _linear(smoother, question):
        answers = _checked(_by_blocks, smoother, ordered)
    elif _windows_are_quicker(smoother, ordered):
        answers = _by_windows(smoother, ordered)
    else:
        answers = _checked(_by_cells if smoother.gaussian else _by_running_sums, smoother, ordered)
    if order is not None:
        answers[:, order] = answers.copy()
    return answers


def _checked(method: Callable[[Smoother, Question], Answers], smoother: Smoother, question: Question) -> Array:
    with stage(0, 0.9):
        answers, doubtful = method(smoother, question)
    if doubtful.any():
        with stage(0.9, 1):
            answers[:, doubtful] = _by_windows(smoother, question.take(np.flatnonzero(doubtful)))
    return answers


def _linear(smoother: Smoother, question: Question) -> bool:
    return smoother.sites.on_line and smoother.sites.labels is None and question.extra != "gradient"


def _windows_are_quicker(smoother: Smoother, question: Question) -> bool:
    gathering, answering = line_seconds(smoother, len(question))
    if smoother.gaussian and not question.extra:
        gathering /= _REUSES
    with np.errstate(all="ignore"):
        start, end = line_windows(smoother, question.take(slice(None, None, len(question) // 64 + 1)))
    windows = len(question) * (20 + 1.5 * (end - start).mean()) * careful_pair_seconds(smoother)
    if smoother.gaussian:
        cells = min(float(question.x[0, -1] - question.x[0, 0]) / smoother.widths[0, 0], len(question))
        answering += cells * CELL_SECONDS * (1 + smoother.terms.degree)
    return bool(windows < SETUP_SECONDS + gathering + answering)


def _order(smoother: Smoother, question: Question) -> Index | None:
    """Brings nearby queries together, where tiles may be skipped or monomials need a centre near their queries."""
    sites, (low, high) = smoother.sites, smoother.sites.bounds
    if sites.on_line:
        return None if (question.x[0, 1:] >= question.x[0, :-1]).all() else np.argsort(question.x[0])
    reach = smoother.kernel.reach if smoother.terms.count == 1 else 1
    if len(question) <= _block_queries(smoother) or (high - low <= reach * smoother.widths).all():
        return None
    return nearby_order(smoother.points(question.x))


def _along(line: Line, question: Question, chunk: int) -> Answers:
    answers, doubtful = question.blank(), np.empty(len(question), dtype=np.bool_)

    def work(run: slice) -> None:
        answers[:, run], doubtful[run] = line.answer(question.take(run))

    threaded(work, runs(len(question), chunk))
    return answers, doubtful


def _by_cells(smoother: Smoother, question: Question) -> Answers:
    with stage(0, 0.3):
        line = Line(smoother, question)
    with stage(0.3, 1):
        return _along(line, question, CHUNK)


def _by_running_sums(smoother: Smoother, question: Question) -> Answers:
    """A stretch of a few windows at a time, which keeps the running sums short: they stay in cache and cancel less."""
    x, queries, width = smoother.sites.x[0], question.x[0], float(smoother.widths[0, 0]) * (1 + 1e-9)
    window = int((x.searchsorted(x[::256] + 2 * width) - np.arange(0, len(x), 256)).mean())
    edges = np.unique(np.concatenate([[0, len(queries)], queries.searchsorted(x[:: max(CHUNK // 4, 3 * window)][1:])]))

    def work(run: slice) -> Answers:
        start, end = x.searchsorted([queries[run.start] - width, queries[run.stop - 1] + width], side="left")
        near = slice(max(start - 2, 0), end + 2)  # With room for rounding.
        return _along(Line(smoother, question, near), question.take(run), CHUNK // 4)

    return _joined(threaded(work, [slice(start, end) for start, end in pairwise(edges)]))


def _block_queries(smoother: Smoother) -> int:
    return min(max(_BLOCK_QUERIES, _BLOCK_PAIRS // len(smoother.sites)), 4_000_000 // smoother.terms.count**2 + 1, 4096)


def _by_blocks(smoother: Smoother, question: Question) -> Answers:
    count = -(-len(question) // _block_queries(smoother))
    halves = len(question) >= _BLOCK_QUERIES // 4 and len(question) * len(smoother.sites) >= 2 * _BLOCK_PAIRS
    count += (count > 1 or halves) and count % 2  # Two threads then finish together.
    blocks = [question.take(run) for run in runs(len(question), -(-len(question) // count))]
    means = smoother.gaussian and smoother.terms.count == 1 and question.own is None and not question.extra
    means &= len(question) * len(smoother.sites) >= _MANY_PAIRS
    planned = seconds(smoother, len(question), quick=question.quick, derivatives=bool(question.extra))
    together = int(np.clip(count * _CLUSTER_TASK_SECONDS / planned, 1, -(-count // 2))) if current().cluster else 1
    tasks = [(smoother.smoothing, blocks[run], means) for run in runs(len(blocks), together)]
    return _joined(spread(_blocks, smoother.sites, tasks, planned * question.passes))


def _blocks(sites: Sites, task: tuple[Smoothing, list[Question], bool]) -> Answers:
    smoothing, questions, means = task
    smoother = Smoother(sites, smoothing)
    return _joined([(_means if means else tiled)(smoother, question) for question in questions])


def _means(smoother: Smoother, question: Question) -> Answers:
    answers, doubtful = quick_means(smoother, question)
    if doubtful.any():
        again = np.flatnonzero(doubtful)
        answers[:, again], doubtful[again] = tiled(smoother, question.take(again))
    return answers, doubtful


def _joined(parts: list[Answers]) -> Answers:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([part[0] for part in parts], axis=1), np.concatenate([part[1] for part in parts])


def _by_windows(smoother: Smoother, question: Question) -> Array:
    plain = question.own is None and not question.extra
    if len(question) < CROWD or not (plain and smoother.gaussian and _linear(smoother, question)):
        return careful_answers(smoother, question)

    def exact(x: Array) -> Array:
        return careful_answers(smoother, Question(x[None]))[VALUE, :]

    answers = np.zeros_like(question.blank())
    with stage(0, 0.5):
        answers[VALUE] = interpolated(exact, smoother.sites.x[0], question.x[0], smoother.sites.deviation)
    if len(rest := np.flatnonzero(np.isnan(answers[VALUE]))):
        with stage(0.5, 1):
            answers[:, rest] = careful_answers(smoother, question.take(rest))
    return answers


def careful_answers(smoother: Smoother, question: Question, nearest: int = _NEAREST) -> Array:
    """Many queries in several features first try their nearest sites, and then eight times as many."""
    sites = smoother.sites
    searches = len(sites.x) > 1 and len(sites.numeric) and len(question) >= _WORTH_A_TREE
    if searches and nearest <= min(len(sites) // 8, _MOST_NEAREST):
        with stage(0, 0.3):
            answers, doubtful = among_nearest(smoother, question, nearest)
        with stage(0.3, 1):
            answers[:, doubtful] = careful_answers(smoother, question.take(np.flatnonzero(doubtful)), 8 * nearest)
        return answers
    answers = question.blank()

    def work(batch: tuple[Index | slice, slice | tuple[Index, int]]) -> None:
        answers[:, batch[0]] = careful(smoother, question.take(batch[0]), batch[1])

    threaded(work, list(batches(smoother, question)))
    return answers
