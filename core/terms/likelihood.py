"""The bandwidths and variances of a sum of kernels, by restricted marginal likelihood (REML).

With many settings the likelihood overfits less than a held-out error does, and all its derivatives are a few matrix
products. Blocks of rows are taken as independent. The steps are Newton's, with the average information for a Hessian.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels import Sum
from kernelwright.core.linalg import lapack
from kernelwright.core.runtime import threaded

SINGLE_NOISE = 2e-4
"""Where the noise is at least this share of a row's variance, single precision can factorise the covariance."""
_LEAST_NOISE = 1e-11
"""The same, for double precision."""
_TAILS = 6
"""The degrees of freedom of the Student priors, whose tails let the data switch off a feature or a term."""
_BANDWIDTH_WIDTH, _COMMON_WIDTH, _VARIANCE_WIDTH, _NOISE_WIDTH = 0.55, 1.25, 2.2, 6.0
"""Of the priors, in logs: for a bandwidth about those of its term, for their common factor, and for the variances."""
_LONGEST_STEP = 1.5
"""In a log: about as far as the quadratic model holds."""
_ENOUGH_GAIN = 0.002
"""Of log-likelihood for each row, which is that share of the RMSE. Stopping here also regularises."""


@dataclass(frozen=True)
class Covariance:
    """K + diag(shared + ridge / weight), up to a common scale. `shared` is noise that no weight averages away."""

    kernel: Sum
    ridge: float
    shared: float = 0.0

    @property
    def logs(self) -> Array:
        variances = np.append(self.kernel.variances, [self.ridge, self.shared])
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.concatenate([*(term.bandwidth for term in self.kernel.terms), variances])))

    @cached_property
    def parts(self) -> list[slice]:
        """Of `logs`: each term's bandwidths."""
        ends = np.cumsum([0, *map(len, self.kernel.columns)]).tolist()
        return list(map(slice, ends, ends[1:]))

    def at(self, logs: Array) -> "Covariance":
        values = np.exp(logs)
        terms = tuple(term.at(values[part]) for term, part in zip(self.kernel.terms, self.parts, strict=True))
        return Covariance(
            replace(self.kernel, terms=terms, variances=values[-2 - len(terms) : -2]), *values[-2:].tolist()
        )

    def weighted(self, rows: Rows) -> Rows:
        """The rows with the weights that stand for both noises."""
        return replace(rows, weights=1 / (self.shared / self.ridge + 1 / rows.w)) if self.shared else rows


@dataclass(frozen=True)
class Tuned:
    covariance: Covariance
    df: float
    """The effective number of settings that the data chose."""
    scale: float
    """Turns the covariance into the target's units."""
    gain: float
    """Log-likelihood for each row, over that of noise alone."""
    objective: float = 0.0
    residuals: Array | None = None
    """The first block's, each held out."""


@dataclass(frozen=True)
class _Sums:
    """What a block adds to the likelihood. With P the precision, α = Py and C′ a derivative of the covariance:"""

    log_determinant: float
    squares: float
    """yᵀPy."""
    traces: Array
    """tr(PC′)."""
    fits: Array
    """αᵀC′α."""
    information: Array
    """(C′α)ᵀP(C′α), between each two settings."""
    residuals: Array

    def __add__(self, other: "_Sums") -> "_Sums":
        names = "log_determinant", "squares", "traces", "fits", "information"
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in names})


def maximise(blocks: list[Rows], prior: Covariance, free: Mask, start: Array | None = None, steps: int = 20) -> Tuned:
    """`prior` holds the fixed settings, and the centres of the others' priors. `free` and `start` follow its logs."""
    blocks = [replace(block, y=block.y - block.y[0]) for block in blocks]
    unit = max(float(np.abs(block.y).max()) for block in blocks)
    if not unit or not free.any():
        return Tuned(prior, 0.0, 1.0, 0.0)
    blocks = [replace(block, y=(block.y - block.mean) / unit) for block in blocks if len(block) > 1]
    points, count = [prior.kernel.points(block.x) for block in blocks], sum(len(block) - 1 for block in blocks)
    centre, damping, reach = prior.logs, 0.1, _LONGEST_STEP
    logs, lowest = centre if start is None else np.where(free, start, centre), np.inf
    for step in range(steps):
        first, *others = threaded(partial(_block, prior, prior.at(logs)), list(zip(blocks, points, strict=True)))
        sums = sum(others, first)
        variance, (penalty, pull, stiffness) = sums.squares / count, _prior(prior, logs, free)
        deviance = (count * np.log(variance) + sums.log_determinant) / 2
        improved = deviance + penalty < lowest
        if improved or not step:
            lowest, best, scale, damping, reach = (
                deviance + penalty,
                logs,
                variance,
                max(damping / 3, 0.02),
                _LONGEST_STEP,
            )
            shrinking = sums.fits[free] / sums.squares
            gradient, explained = ((sums.traces - sums.fits / variance) / 2)[free] + pull, deviance
            information = (sums.information - np.outer(sums.fits, sums.fits) / sums.squares)[np.ix_(free, free)]
            hessian = information / (2 * variance) + stiffness
        else:
            damping, reach = 5 * damping + 0.5, reach / 2
        logs = best.copy()
        logs[free] += (move := _bounded_step(hessian, gradient, damping, reach))
        if free[-2]:
            logs[-2] = max(logs[-2], logs[-2 - len(prior.parts) : -2].max() + np.log(_LEAST_NOISE))
        if improved and -move @ gradient / 2 < 0.3 + _ENOUGH_GAIN * count:
            break
    df = len(hessian) - np.trace(np.linalg.solve(hessian + 1e-9 * np.eye(len(hessian)), stiffness))
    noise_alone = _noise_alone(blocks, count)
    return Tuned(
        prior.at(logs if improved else best),
        float(df),
        scale * unit**2 * float(np.exp(-shrinking @ move * improved)),  # The last step is taken untried.
        float(noise_alone - explained) / count,
        lowest,
        sums.residuals,
    )


def _noise_alone(blocks: list[Rows], count: int) -> float:
    squares = sum(block.w @ block.y**2 for block in blocks)
    log_determinant = sum(np.log(block.w.sum()) - np.log(block.w).sum() for block in blocks)
    return float(count * np.log(squares / count) + log_determinant) / 2


def _bounded_step(hessian: Array, gradient: Array, damping: float, reach: float) -> Array:
    """Levenberg's step, damped more along each setting that would pass the reach."""
    dampings = np.full(len(gradient), damping)
    for _ in range(4):
        move = -np.linalg.solve(hessian + np.diag(dampings), gradient)
        if not (far := np.abs(move) > reach).any():
            break
        dampings[far] = (dampings[far] + 0.1) * 1.5 * np.abs(move[far]) / reach
    return np.asarray(move * min(1, 1.5 * reach / (np.abs(move).max() or 1)))


def _prior(prior: Covariance, logs: Array, free: Mask) -> tuple[float, Array, Array]:
    """Minus its logarithm, the gradient of that, and a positive stand-in for the Hessian: for the free settings."""
    gaps = np.subtract(logs, prior.logs, out=np.zeros(len(logs)), where=free)
    widths = np.full(len(logs), _BANDWIDTH_WIDTH)
    widths[prior.parts[-1].stop :], widths[-2:] = _VARIANCE_WIDTH, _NOISE_WIDTH
    value, gradient, hessian = 0.0, np.zeros(len(logs)), np.zeros((len(logs), len(logs)))
    for part in prior.parts:
        if len(own := np.flatnonzero(free[part]) + part.start):
            common = gaps[own].mean()
            value += (common / _COMMON_WIDTH) ** 2 / 2
            gradient[own] += common / _COMMON_WIDTH**2 / len(own)
            for _ in range(5):
                weights = (_TAILS + 1) / (_TAILS * _BANDWIDTH_WIDTH**2 + (gaps[own] - common) ** 2)
                common = weights @ gaps[own] / weights.sum()
            gaps[own] -= common
            hessian[np.ix_(own, own)] = (_COMMON_WIDTH * len(own)) ** -2 - np.outer(weights, weights) / weights.sum()
            hessian[own, own] += weights
    weights = (_TAILS + 1) / (_TAILS * widths**2 + gaps**2)
    variances = np.arange(prior.parts[-1].stop, len(logs))
    hessian[variances, variances] = weights[variances]
    value += (_TAILS + 1) / 2 * np.log1p((gaps / widths) ** 2 / _TAILS).sum()
    return float(value), (gradient + weights * gaps)[free], hessian[np.ix_(free, free)]


def _block(prior: Covariance, trial: Covariance, block: tuple[Rows, Array]) -> _Sums:
    """The block holds its rows' points under the prior, which only need rescaling."""
    kernel, rows, size, points = trial.kernel, block[0], len(block[0]), block[1].copy()
    for term, before, part in zip(kernel.terms, prior.kernel.terms, kernel.parts, strict=True):
        points[:, part][:, : len(term.owners)] *= (before.bandwidth / term.bandwidth)[term.owners]
    noises = np.array([trial.ridge / rows.w, np.full(size, trial.shared)])
    unit = float(kernel.diagonal(points).max() + noises.sum(axis=0).mean())
    dtype = np.float32 if noises.sum(axis=0).min() > SINGLE_NOISE * unit else np.float64
    shares, noises = (kernel.variances / unit).tolist(), noises / unit
    terms = [term.linearised(points[:, part], dtype) for term, part in zip(kernel.terms, kernel.parts, strict=True)]
    precision = terms[0][0] * shares[0]
    for (matrix, _), share in zip(terms[1:], shares[1:], strict=True):
        precision += share * matrix
    precision.flat[:: size + 1] += noises.sum(axis=0) + size * np.finfo(np.float64).eps * 10
    log_determinant = lapack.invert(precision)
    constant = precision.sum(axis=1)
    precision -= np.outer(constant, constant / constant.sum())
    alpha = precision @ rows.y.astype(dtype)
    traces, moves = zip(*(derivatives(precision, alpha) for _, derivatives in terms), strict=True)
    traces += (np.array([np.vdot(precision, matrix) for matrix, _ in terms]), noises @ precision.diagonal())
    moves += (np.array([matrix @ alpha for matrix, _ in terms]).T, (noises * alpha).T)
    factors = np.concatenate(
        [*(np.full(len(each), share) for each, share in zip(traces, shares, strict=False)), shares, [1, 1]]
    )
    moved = (np.hstack(moves) * factors).astype(dtype)
    return _Sums(
        log_determinant + np.log(float(constant.sum())) + (size - 1) * np.log(unit),
        float(alpha @ rows.y) / unit,
        np.concatenate(traces) * factors,
        (alpha @ moved).astype(np.float64) / unit,
        (moved.T @ (precision @ moved)).astype(np.float64) / unit,
        alpha / precision.diagonal(),
    )
