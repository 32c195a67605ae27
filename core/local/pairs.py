"""How alike a smoother's noise is at two nearby queries: the correlation of Σ l·y and Σ l′·y."""

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.local.neighbours import within_reach
from kernelwright.core.local.reach import Reach, line_reach
from kernelwright.core.local.smoother import Queries, Smoother
from kernelwright.core.local.windows import Windows, batch_pairs, line_windows
from kernelwright.core.runtime import threaded

_LINE_POINTS = 1_000
"""On a line, so many points spread over a pair's windows show their overlap as well as all would."""


def correlations(smoother: Smoother, queries: Queries) -> Array:
    """For each of the paired queries, with its partner. NaN where a window is empty."""
    design, reach = smoother.design, None
    count = min(len(design), _LINE_POINTS) if design.on_line else len(design)
    start, end = np.zeros(len(queries), dtype=np.intp), np.full(len(queries), count)
    if design.on_line and smoother.smoothing.span is not None:
        reach, start, end = line_reach(smoother, queries)
    elif design.on_line:
        start, end = line_windows(smoother, queries)

    def work(run: slice) -> Array:
        first = np.minimum(start[run].reshape(-1, 2).min(axis=1), len(design) - count)
        lengths = np.maximum(end[run].reshape(-1, 2).max(axis=1) - first, count)
        where = (first[:, None] + np.arange(count) * lengths[:, None] // count).repeat(2, axis=0)
        with np.errstate(all="ignore"):
            parts = _noise_parts(smoother, queries.take(run), where, reach and reach.take(run))
            parts /= np.linalg.norm(parts, axis=1, keepdims=True)
        return np.asarray(np.vecdot(parts[::2], parts[1::2]).repeat(2))

    return np.concatenate(threaded(work, runs(len(queries), 2 * max(batch_pairs(smoother) // (2 * count), 1))))


def _noise_parts(smoother: Smoother, queries: Queries, where: Index, reach: Reach | None) -> Array:
    assert queries.noise is not None
    patch = (
        Windows(smoother, queries, where if smoother.design.on_line else slice(None))
        if smoother.smoothing.span is None
        else within_reach(smoother, queries, where, reach)
    )
    return np.asarray(next(patch.parts())[1] * np.sqrt(queries.noise[where]))
