"""From `terms` as they are written to a tuned sum of kernels, and back."""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.data.encoder import gap_name
from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import InputError, quoted, unknown_name
from kernelwright.core.kernels import KERNELS, Scaled, Sum
from kernelwright.core.linalg.partition import partition
from kernelwright.core.selection.grids import bandwidth_values
from kernelwright.core.spec import Term
from kernelwright.core.terms.likelihood import Covariance, Tuned, maximise

TUNING_ROWS = 2_000
"""More change the settings too little to repay their time."""
_BLOCK_ROWS = 300
"""A block's time grows with the cube of its rows. Near neighbours in blocks this large lose little likelihood."""
_FIRST_SHARE, _OTHER_SHARE, _NOISE_SHARE = 0.5, 0.1, 0.2
"""Of the target's variance: the centres of the priors for the first term, each other one, and the noise."""
_UNLIKELY = 3.0
"""Standard errors."""


def _columns(term: Term, names: list[str]) -> Index:
    """A feature whose bandwidth is `auto` brings its gaps' indicator with it."""
    given, takes_labels = (
        term.features or (list(term.bandwidth) if isinstance(term.bandwidth, dict) else None),
        KERNELS[term.kernel].takes_labels,
    )
    positions = {name: position for position, name in enumerate(names)}
    for name in set(given or ()) - positions.keys():
        raise unknown_name("terms: the feature", name, names)
    indicators = positions.keys() & map(gap_name, names)
    chosen = given or [name for name in names if name not in indicators]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"terms: a {quoted(term.kernel)} term lists a feature twice.")
    if term.bandwidth == "auto" and takes_labels:
        chosen = list(dict.fromkeys(chosen + [gap_name(name) for name in chosen if gap_name(name) in indicators]))
    return np.array([positions[name] for name in chosen])


def _kernel(term: Term, rows: Rows, names: list[str]) -> tuple[Scaled, Mask]:
    """At the centre of its prior; and which of its bandwidths are free."""
    kind, (given,) = (
        KERNELS[term.kernel],
        bandwidth_values({**term.bandwidth} if isinstance(term.bandwidth, dict) else term.bandwidth, rows, names),
    )
    settings = {name: getattr(term, name) or default or 0 for name, default in kind.defaults.items()}
    typical = kind.typical_bandwidth * len(names) ** 0.5 * rows.scales
    if term.period:
        typical = np.where(rows.levels, typical, term.period / 8)
    return kind.of(rows, np.where(np.isnan(given), typical, given), **settings), np.isnan(given)


def prior_of(
    terms: list[Term], rows: Rows, names: list[str], ridge: float | None, shared: float | None = 0.0
) -> tuple[Covariance, Mask]:
    """With which of its logs are free. None is `auto`."""
    columns = tuple(_columns(term, names) for term in terms)
    built = [_kernel(term, rows.only(own), [names[at] for at in own]) for term, own in zip(terms, columns, strict=True)]
    kernels, some = tuple(kernel for kernel, _ in built), rows.x[:500]
    sizes = np.array(
        [kernel.diagonal(kernel.points(some[:, own])).mean() or 1 for kernel, own in zip(kernels, columns, strict=True)]
    )
    if not np.isfinite(sizes).all():
        raise InputError("terms: a kernel overflows on these rows: use a larger bandwidth or a lower degree.")
    shares = np.where(np.arange(len(terms)), _OTHER_SHARE, _FIRST_SHARE) / sizes
    centres = np.append(shares, [_NOISE_SHARE * np.exp(np.log(rows.w).mean()), _NOISE_SHARE / 2])
    given = np.array(
        [*(None if term.variance == "auto" else term.variance for term in terms), ridge, shared], dtype=np.float64
    )
    fixed = given > 0
    centres *= np.exp(np.log(given[fixed] / centres[fixed]).mean()) if fixed.any() else 1
    variances, free = (
        np.where(np.isnan(given), centres, given),
        np.concatenate([*(free for _, free in built), np.isnan(given)]),
    )
    return Covariance(Sum(kernels, columns, variances[:-2]), *variances[-2:].tolist()), free


def neighbourhoods(rows: Rows, kernel: Sum) -> list[Index]:
    points = kernel.terms[0].embedding(rows.x[:, kernel.columns[0]])
    return partition(points, _BLOCK_ROWS)[1]


def tune(rows: Rows, prior: Covariance, free: Mask, blocks: list[Rows] | None = None) -> Tuned:
    """The rows must be shuffled. Where every variance is free, they come back in the target's units."""
    blocks = blocks or [*map(rows.take, neighbourhoods(rows.take(slice(TUNING_ROWS)), prior.kernel))]
    tuned, first = maximise(blocks, prior, free), prior.kernel.terms[0]
    # The gradient cannot see structure much finer than the bandwidth, so restart from a narrow one.
    if tuned.residuals is not None and first.normalised:
        own = [at for at in first.numeric if free[at]]
        scores = [_agreement(blocks[0].x[:, prior.kernel.columns[0][at]], tuned.residuals) for at in own]
        if max(scores, default=0) > _UNLIKELY:
            at, start = own[int(np.argmax(scores))], prior.logs
            start[prior.parts[0]] += 2
            start[at] = np.log(15 * blocks[0].scales[prior.kernel.columns[0][at]] / len(blocks[0]))
            tuned = min(tuned, maximise(blocks, prior, free, start), key=lambda each: each.objective)
    if not free[prior.parts[-1].stop : -1].all():
        return tuned
    logs = tuned.covariance.logs
    logs[prior.parts[-1].stop :] += np.log(tuned.scale)
    return replace(tuned, covariance=prior.at(logs))


def _agreement(x: Array, residuals: Array) -> float:
    """How well the signs of the residuals agree between neighbours along a feature, as a z-score."""
    signs = np.sign(residuals - np.median(residuals))[np.argsort(x, kind="stable")]
    return float(signs[1:] @ signs[:-1] / len(signs) ** 0.5)


def written(kernel: Sum, names: list[str]) -> list[Term]:
    terms = []
    for term, columns, variance in zip(kernel.terms, kernel.columns, kernel.variances.tolist(), strict=True):
        bandwidth, own = (
            {names[at]: value for at, value in zip(columns, term.bandwidth.tolist(), strict=True)},
            term.settings(),
        )
        terms.append(
            Term(
                kernel=own["kernel"],
                features=list(bandwidth),
                bandwidth=bandwidth,
                variance=variance,
                degree=own.get("degree"),
                period=own.get("period"),
            )
        )
    return terms


def relevant_bandwidths(rows: Rows, kernel: Scaled, free: Mask) -> Array:
    """For one kernel of the distance. Those that are not free stay as they are."""
    typical = kernel.typical_bandwidth * len(free) ** 0.5 * rows.scales
    alone = Sum(
        (kernel.at(np.where(free, typical, kernel.bandwidth)),), (np.arange(len(free)),), np.array([_FIRST_SHARE])
    )
    prior = Covariance(alone, _NOISE_SHARE * float(rows.w.mean()))
    return tune(rows, prior, np.append(free, [True, True, False])).covariance.kernel.terms[0].bandwidth
