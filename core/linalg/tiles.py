"""Kernel sums and kernel matrices, a cache-sized tile at a time, on the runtime's threads."""

from collections.abc import Iterator

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.linalg.boxes import Boxes, nearby_order
from kernelwright.core.linalg.distances import Fill, Pairwise
from kernelwright.core.runtime import threaded

TILE_PAIRS = 49_152
"""Not a power of two: rows of 4,096 bytes share cache lines, which halves the speed of the matrix product."""
TILE_ROWS = 128
"""Enough for the matrix product to reach its full speed."""
_PAIRS_A_TASK = 1_000_000
"""A few milliseconds, beside which handing a task to a thread costs nothing."""
_WORTH_ORDERING = 1_000
"""The queries, and the sources, from which ordering both costs less than skipping far tiles can save."""


def runs(count: int, length: int) -> list[slice]:
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


def tiles(fill: Fill, rows: slice, columns: int, pairs: int = TILE_PAIRS) -> Iterator[tuple[slice, Array]]:
    """Each tile of a run of rows, with its columns. The tiles share their memory: use one before taking the next."""
    height = rows.stop - rows.start
    width = max(pairs // height, 1)
    memory = np.empty(height * min(width, columns))
    for part in runs(columns, width):
        tile = memory[: height * (part.stop - part.start)].reshape(height, -1)
        fill(rows, part, tile)
        yield part, tile


def _tasks(queries: int, sources: int) -> list[slice]:
    length = TILE_ROWS * max(_PAIRS_A_TASK // (TILE_ROWS * max(sources, 1)), 1)
    halves = queries >= TILE_ROWS and queries * sources >= 2 * TILE_PAIRS
    return runs(queries, min(length, -(-queries // 2)) if halves else length)


def _blocks(task: slice, sources: int) -> Iterator[slice]:
    height = max(TILE_ROWS, TILE_PAIRS // max(sources, 1))
    return (slice(start, min(start + height, task.stop)) for start in range(task.start, task.stop, height))


def kernel_matrix(kernel: Pairwise, queries: Array, sources: Array, out: Array | None = None) -> Array:
    """K(queries, sources) itself, for factorisations."""
    matrix = np.empty((len(queries), len(sources))) if out is None else out
    fill = kernel.between(queries, sources)

    def work(task: slice) -> None:
        for rows in _blocks(task, len(sources)):
            for columns, tile in tiles(fill, rows, len(sources)):
                matrix[rows, columns] = tile

    threaded(work, _tasks(len(queries), len(sources)))
    return matrix


def kernel_sums(kernel: Pairwise, queries: Array, sources: Array, values: Array) -> Array:
    """K(queries, sources) @ values, for values of shape (sources,) or (sources, columns)."""
    if len(queries) * len(sources) <= TILE_PAIRS:
        tile = np.empty((len(queries), len(sources)))
        kernel.between(queries, sources)(slice(None), slice(None), tile)
        return tile @ values
    if min(len(queries), len(sources)) >= _WORTH_ORDERING and np.ptp(sources, axis=0).max() > 3 * kernel.reach:
        return _near_sums(kernel, queries, sources, values)
    sums = np.zeros((len(queries), *values.shape[1:]))
    fill = kernel.between(queries, sources)

    def work(task: slice) -> None:
        for rows in _blocks(task, len(sources)):
            for columns, tile in tiles(fill, rows, len(sources)):
                sums[rows] += tile @ values[columns]

    threaded(work, _tasks(len(queries), len(sources)))
    return sums


def _near_sums(kernel: Pairwise, queries: Array, sources: Array, values: Array) -> Array:
    query_order, source_order = nearby_order(queries), nearby_order(sources)
    sources, values = sources[source_order], values[source_order]
    boxes, sums = Boxes.around(sources), np.zeros((len(queries), *values.shape[1:]))

    def work(run: slice) -> None:
        block = queries[query_order[run]]
        gaps = np.minimum(boxes.gaps(block), kernel.reach)
        near = boxes.members(np.flatnonzero(np.einsum("ij,ij->j", gaps, gaps) < kernel.reach**2))
        near_values = values[near]
        walk = tiles(kernel.between(block, sources[near]), slice(0, len(block)), len(near_values))
        sums[query_order[run]] = sum(tile @ near_values[columns] for columns, tile in walk)

    threaded(work, runs(len(queries), 2 * TILE_ROWS))
    return sums
