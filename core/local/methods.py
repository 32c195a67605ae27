"""Evaluates a smoother by the quickest method, and again by the reference one wherever that is ill-conditioned."""

from itertools import pairwise

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.linalg.boxes import nearby_order
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.local.block import tiled
from kernelwright.core.local.cell_sums import CHUNK
from kernelwright.core.local.design import Design
from kernelwright.core.local.line import LineMoments
from kernelwright.core.local.means import single_means
from kernelwright.core.local.rates import SETUP_SECONDS, reference_pair_seconds, seconds
from kernelwright.core.local.smoother import Queries, Smoother, Smoothing
from kernelwright.core.local.span_sums import by_span
from kernelwright.core.local.windows import among_nearest, batches, reference
from kernelwright.core.runtime import current, spread, threaded

_BLOCK_QUERIES, _BLOCK_PAIRS = 256, 500_000
"""A block has at least these, to repay its set-up."""
_MANY_PAIRS = 20_000_000
"""Fewer take too little time to give up any digits for."""
_CLUSTER_TASK_SECONDS = 0.04
"""A shorter task is mostly the cluster's overhead."""
_NEAREST, _MOST_NEAREST = 32, 2_048
"""Past the second, a tree search costs as much as the whole window."""
_WORTH_A_TREE = 40
"""The queries whose whole windows cost as much as building it."""

Answers = tuple[Array, Mask]
"""With which of them are ill-conditioned."""


def evaluate(smoother: Smoother, queries: Queries) -> Array:
    """Rows `VALUE`, `PRECISION` and `EXTRA`, and a column per query. Held-out queries come in their points' order."""
    return evaluate_counting(smoother, queries)[0]


def evaluate_counting(smoother: Smoother, queries: Queries) -> tuple[Array, int]:
    """With the number of queries that had to be taken again."""
    if smoother.smoothing.span is not None:
        return by_span(smoother, queries), 0
    if len(queries) * len(smoother.design) * reference_pair_seconds(smoother) < SETUP_SECONDS:
        return reference(smoother, queries, slice(None)), 0
    order = None if queries.own is not None else _order(smoother, queries)
    ordered = queries if order is None else queries.take(order)
    design, method = smoother.design, _by_blocks
    if design.on_line and design.labels is None and queries.extra != "gradient":
        method = _by_cells if smoother.gaussian else _by_running_sums
    answers, ill_conditioned = method(smoother, ordered)
    if ill_conditioned.any():
        answers[:, ill_conditioned] = by_reference(smoother, ordered.take(np.flatnonzero(ill_conditioned)))
    if order is not None:
        answers[:, order] = answers.copy()
    return answers, int(ill_conditioned.sum())


def _order(smoother: Smoother, queries: Queries) -> Index | None:
    """Brings nearby queries together, where tiles may be skipped or monomials need a centre near their queries."""
    design, (low, high) = smoother.design, smoother.design.bounds
    if design.on_line:
        return None if (queries.x[0, 1:] >= queries.x[0, :-1]).all() else np.argsort(queries.x[0])
    reach = smoother.kernel.reach if smoother.terms.count == 1 else 1
    if len(queries) <= _block_queries(smoother) or (high - low <= reach * smoother.widths).all():
        return None
    return nearby_order(smoother.points(queries.x))


def _along(line: LineMoments, queries: Queries, chunk: int) -> Answers:
    answers, ill_conditioned = queries.blank(), np.empty(len(queries), dtype=np.bool_)

    def work(run: slice) -> None:
        answers[:, run], ill_conditioned[run] = line.evaluate(queries.take(run))

    threaded(work, runs(len(queries), chunk))
    return answers, ill_conditioned


def _by_cells(smoother: Smoother, queries: Queries) -> Answers:
    return _along(LineMoments(smoother, queries), queries, CHUNK)


def _by_running_sums(smoother: Smoother, queries: Queries) -> Answers:
    """A stretch of a few windows at a time, which keeps the running sums short: they stay in cache and cancel less."""
    x, places, width = smoother.design.x[0], queries.x[0], float(smoother.widths[0, 0]) * (1 + 1e-9)
    window = int((x.searchsorted(x[::256] + 2 * width) - np.arange(0, len(x), 256)).mean())
    edges = np.unique(np.concatenate([[0, len(places)], places.searchsorted(x[:: max(CHUNK // 4, 3 * window)][1:])]))

    def work(run: slice) -> Answers:
        start, end = x.searchsorted([places[run.start] - width, places[run.stop - 1] + width], side="left")
        near = slice(max(start - 2, 0), end + 2)  # With room for rounding.
        return _along(LineMoments(smoother, queries, near), queries.take(run), CHUNK // 4)

    return _joined(threaded(work, [slice(start, end) for start, end in pairwise(edges)]))


def _block_queries(smoother: Smoother) -> int:
    return min(
        max(_BLOCK_QUERIES, _BLOCK_PAIRS // len(smoother.design)), 4_000_000 // smoother.terms.count**2 + 1, 4096
    )


def _by_blocks(smoother: Smoother, queries: Queries) -> Answers:
    count = -(-len(queries) // _block_queries(smoother))
    halves = len(queries) >= _BLOCK_QUERIES // 4 and len(queries) * len(smoother.design) >= 2 * _BLOCK_PAIRS
    if count % 2 and (count > 1 or halves):  # Two threads then finish together.
        count += 1
    blocks = [queries.take(run) for run in runs(len(queries), -(-len(queries) // count))]
    means = smoother.gaussian and smoother.terms.count == 1 and queries.own is None and not queries.extra
    means &= len(queries) * len(smoother.design) >= _MANY_PAIRS
    planned = seconds(smoother, len(queries), derivatives=bool(queries.extra))
    together = int(np.clip(count * _CLUSTER_TASK_SECONDS / planned, 1, -(-count // 2))) if current().cluster else 1
    tasks = [(smoother.smoothing, blocks[run], means) for run in runs(len(blocks), together)]
    return _joined(spread(_blocks, smoother.design, tasks, planned * queries.passes))


def _blocks(design: Design, task: tuple[Smoothing, list[Queries], bool]) -> Answers:
    smoothing, batch, means = task
    smoother = Smoother(design, smoothing)
    return _joined([(_means if means else tiled)(smoother, queries) for queries in batch])


def _means(smoother: Smoother, queries: Queries) -> Answers:
    answers, ill_conditioned = single_means(smoother, queries)
    if ill_conditioned.any():
        again = np.flatnonzero(ill_conditioned)
        answers[:, again], ill_conditioned[again] = tiled(smoother, queries.take(again))
    return answers, ill_conditioned


def _joined(parts: list[Answers]) -> Answers:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([part[0] for part in parts], axis=1), np.concatenate([part[1] for part in parts])


def by_reference(smoother: Smoother, queries: Queries, nearest: int = _NEAREST) -> Array:
    """Many queries in several features first try their nearest points, and then eight times as many."""
    if smoother.smoothing.span is not None:
        return by_span(smoother, queries, fast=False)
    design = smoother.design
    searches = len(design.x) > 1 and len(design.numeric) and len(queries) >= _WORTH_A_TREE
    if searches and nearest <= min(len(design) // 8, _MOST_NEAREST):
        answers, ill_conditioned = among_nearest(smoother, queries, nearest)
        answers[:, ill_conditioned] = by_reference(smoother, queries.take(np.flatnonzero(ill_conditioned)), 8 * nearest)
        return answers
    answers = queries.blank()

    def work(batch: tuple[Index | slice, slice | tuple[Index, int]]) -> None:
        answers[:, batch[0]] = reference(smoother, queries.take(batch[0]), batch[1])

    threaded(work, list(batches(smoother, queries)))
    return answers
