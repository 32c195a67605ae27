"""Answers a question by the quickest method, and again carefully wherever that one is in doubt."""

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.local.block import tiled
from kernelwright.core.local.line import Line
from kernelwright.core.local.smoother import Question, Smoother
from kernelwright.core.local.windows import batches, careful, line_windows
from kernelwright.core.runtime import spread, stage, threaded
from kernelwright.core.sums.boxes import nearby_order
from kernelwright.core.sums.line import CHUNK
from kernelwright.core.sums.tiles import PAIR_SECONDS, runs

_SMALL_SECONDS = 1.5e-4
"""What the fast methods take to set up."""
_BLOCK_QUERIES = 256
_BLOCK_PAIRS = 500_000


def answer(smoother: Smoother, question: Question) -> Array:
    """Rows `VALUE`, `PRECISION` and `EXTRA`, and a column per query. Held-out queries come in their sites' order."""
    if len(question) * len(smoother.sites) * _careful_pair_seconds(smoother) < _SMALL_SECONDS:
        return careful(smoother, question, slice(None))
    if _linear(smoother, question) and _line_seconds(smoother, question) > _window_seconds(smoother, question):
        return _carefully(smoother, question)
    order = None if question.own is not None else _order(smoother, question)
    ordered = question if order is None else question.take(order)
    with stage(0, 0.9):
        answers, doubtful = (_by_line if _linear(smoother, question) else _by_blocks)(smoother, ordered)
    if doubtful.any():
        with stage(0.9, 1):
            answers[:, doubtful] = _carefully(smoother, ordered.take(np.flatnonzero(doubtful)))
    if order is not None:
        answers[:, order] = answers.copy()
    return answers


def _linear(smoother: Smoother, question: Question) -> bool:
    return smoother.sites.on_line and smoother.sites.labels is None and question.extra != "gradient"


def _order(smoother: Smoother, question: Question) -> Index | None:
    """Brings nearby queries together, if there is anything to gain."""
    sites = smoother.sites
    if sites.on_line:
        return None if (question.x[0, 1:] >= question.x[0, :-1]).all() else np.argsort(question.x[0])
    if len(question) <= _block_queries(smoother) or not worth_ordering(smoother):
        return None
    return nearby_order(((question.x[sites.numeric] - sites.bounds[0]) / smoother.widths).clip(-1e100, 1e100).T)


def worth_ordering(smoother: Smoother) -> bool:
    """Whether some tiles may be skipped, or monomials need a centre near their queries."""
    low, high = smoother.sites.bounds
    return bool((high - low > smoother.widths * (smoother.kernel.reach if smoother.terms.count == 1 else 1)).any())


def _by_line(smoother: Smoother, question: Question) -> tuple[Array, Mask]:
    with stage(0, 0.3):
        line = Line(smoother, question)
    answers, doubtful = question.blank(), np.empty(len(question), dtype=np.bool_)

    def work(run: slice) -> None:
        answers[:, run], doubtful[run] = line.answer(question.take(run))

    with stage(0.3, 1):
        threaded(work, runs(len(question), CHUNK if smoother.gaussian else CHUNK // 4))
    return answers, doubtful


def _block_queries(smoother: Smoother) -> int:
    return min(max(_BLOCK_QUERIES, _BLOCK_PAIRS // len(smoother.sites)), 4_000_000 // smoother.terms.count**2 + 1, 4096)


def _by_blocks(smoother: Smoother, question: Question) -> tuple[Array, Mask]:
    blocks = [question.take(run) for run in runs(len(question), _block_queries(smoother))]
    parts = spread(_block, smoother, blocks, seconds(smoother, len(question)))
    return np.concatenate([part[0] for part in parts], axis=1), np.concatenate([part[1] for part in parts])


def _block(smoother: Smoother, question: Question) -> tuple[Array, Mask]:
    return tiled(smoother, question, skip=True)


def _carefully(smoother: Smoother, question: Question) -> Array:
    answers = question.blank()

    def work(batch: tuple[Index | slice, slice | tuple[Index, int]]) -> None:
        answers[:, batch[0]] = careful(smoother, question.take(batch[0]), batch[1])

    threaded(work, list(batches(smoother, question)))
    return answers


def _careful_pair_seconds(smoother: Smoother) -> float:
    terms = smoother.terms.count
    return PAIR_SECONDS * (2 + 1.5 * len(smoother.sites.x) + 1.5 * terms + terms**2 / 20)


def _window_seconds(smoother: Smoother, question: Question) -> float:
    with np.errstate(all="ignore"):
        start, end = line_windows(smoother, question.take(slice(None, None, len(question) // 64 + 1)))
    return float(len(question) * (20 + 1.5 * (end - start).mean()) * _careful_pair_seconds(smoother))


def _line_seconds(smoother: Smoother, question: Question) -> float:
    return _SMALL_SECONDS + seconds(smoother, len(question))


def seconds(smoother: Smoother, queries: int) -> float:
    """Roughly what values take one thread, if no tile can be skipped and few are in doubt."""
    sites, terms, kernel = smoother.sites, smoother.terms, smoother.kernel
    if sites.on_line and sites.labels is None:
        order = 1 + terms.degree + (0 if smoother.gaussian else 1 + (kernel.deviation < 0.4) * 3)
        return 15e-9 * len(sites) * (1 if smoother.gaussian else order) + 30e-9 * queries * order ** (
            2 - smoother.gaussian
        )
    numeric = 0.03 * len(sites.numeric) + 1 if smoother.gaussian else 1.2 * len(sites.numeric)
    pair = numeric + 0.7 * len(sites.categorical) + 0.5 * (sites.labels is not None) + 0.04 * terms.doubled.count
    return PAIR_SECONDS * ((queries + 8) * len(sites) * pair + queries * terms.count**3 / 3)
