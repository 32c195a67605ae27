"""The Gaussian family's solver: one factorisation serves every ridge, fold and count of steps."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.cost import Cost
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg.tiles import kernel_matrix, kernel_sums, runs
from kernelwright.core.report import Settings, Steps
from kernelwright.core.ridge.dense import covariance
from kernelwright.core.ridge.descent import Modes, step_counts
from kernelwright.core.ridge.hat import CholeskyHat, FeatureHat, Hat, KernelHat
from kernelwright.core.ridge.pricing import Plan
from kernelwright.core.ridge.refits import BATCH_VALUES, Batch, batches, members
from kernelwright.core.ridge.solve import Setting, solve
from kernelwright.core.ridge.solver import Solution, Solver
from kernelwright.core.ridge.spectrum import CLEAR_RIDGE, Problem, centred, moments
from kernelwright.core.ridge.tridiagonal import dual_path
from kernelwright.core.runtime import checkpoint, threaded
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Candidates, Tally
from kernelwright.core.selection.search import vertex
from kernelwright.core.spec import Descent

_AUTO_DECADES = np.arange(1, -11.1, -0.5)
"""The ridges that `auto` tries, as powers of ten times the trace of K: from a flat curve to the edge of rounding."""
_DESCENT_DECADES = np.array([-2.0, -3.0, -4.0, -8.0])
"""Fewer will do where stopping early regularises too."""
_TASK_VALUES = 2**18
"""A block of the basis that stays in the cache."""


class LeastSquares(Solver):
    @property
    def separable(self) -> bool:
        return self.penalties is None and not self.spec.descent

    def cost(self, folds: Folds, kernel: Kernel, size: int, rank: int) -> Cost:
        plan = self._plan(folds, kernel, size)
        return min(plan.by_features(rank)[1], plan.by_kernel[1], key=lambda cost: cost.seconds)

    def fit(self, rows: Rows, kernel: Kernel, settings: Settings, with_df: bool) -> Solution:
        spec, descent = self.spec, self.spec.descent
        if descent:
            descent = replace(descent, steps=settings.descent.steps if settings.descent else step_counts(descent)[0])
        return solve(rows, Setting(kernel, settings.ridge or 0.0, spec.intercept, spec.max_rank, descent, with_df))

    def score(self, folds: Folds, kernel: Kernel) -> Candidates:
        rows, level = centred(folds.rows, self.spec.intercept)
        scored = self._score(replace(folds, rows=rows), kernel)
        assert scored.held_out is not None
        return replace(scored, held_out=scored.held_out + level)

    @property
    def _decades(self) -> Array:
        return _DESCENT_DECADES if self.spec.descent else _AUTO_DECADES

    def _plan(self, folds: Folds, kernel: Kernel, size: int) -> Plan:
        steps = len(step_counts(self.spec.descent)) if self.spec.descent else 0
        return Plan(self, folds, kernel, size, len(self.penalties or self._decades), steps)

    def _score(self, folds: Folds, kernel: Kernel) -> Candidates:
        rows, given, points = folds.rows, self.penalties, kernel.points(folds.rows.x)
        with np.errstate(over="ignore"):
            trace = float(rows.w @ kernel.diagonal(points))
        if not np.isfinite(trace):
            return self.failed(folds, kernel)
        path = np.array(given) if given else (trace or 1) * 10**self._decades / self.scale
        plan, intercept = self._plan(folds, kernel, len(rows)), self.spec.intercept
        features = plan.features(points, float(path.min()))
        if features is not None and self.spec.descent:
            return self._descents(folds, kernel, features, path, self.spec.descent)
        if features is None and plan.by_kernel[0] == "kernel_refits":
            return self._kernel_refits(
                folds, kernel, path if given else np.geomspace(path[0], path[-1], 3 * len(path) - 2)
            )
        ridge = float(path[0] * self.scales(folds, np.array([len(rows) - 1.0]))[0])
        hat: Hat | None = None
        if features is None and plan.one_ridge and ridge > CLEAR_RIDGE * trace:
            hat = CholeskyHat(rows, covariance(rows, kernel, ridge), intercept)
        elif features is None:
            hat = KernelHat(rows, kernel_matrix(kernel, points, points), intercept)
        elif plan.by_features(features.shape[1])[0] == "feature_shortcut":
            hat = FeatureHat(rows, features, intercept)
            hat = None if hat.faint(path) and not folds.single else hat
        kept: Iterable[Batch] = []
        if hat is None and features is not None:  # Where they are small, the vertex finds them diagonalised.
            small = folds.count * folds.repeats * features.shape[1] ** 2 <= BATCH_VALUES
            kept = list(self._batches(folds, features)) if small else []

        def along(path: Array) -> Candidates:
            tally = Tally(folds, len(path))
            left = self._shortcuts(folds, hat, path, tally) if hat else None
            for batch in kept or (self._batches(folds, features, left) if features is not None else []):
                ridges = self.scales(folds, batch.trained)[:, None] * path
                for held, predicted in batch.predictions(
                    batch.problem.filtered(batch.problem.gains(ridges, batch.trained))
                ):
                    tally.add(held, predicted, batch.repeat)
            return tally.candidates(self.settings(kernel, [(penalty, None) for penalty in path.tolist()]))

        scored = along(path)
        if given or (lowest := vertex(np.log(path).tolist(), scored.errors.tolist())) is None:
            return scored
        return Candidates.join([scored, along(np.exp([lowest]))])

    def _kernel_refits(self, folds: Folds, kernel: Kernel, path: Array) -> Candidates:
        points, tally = kernel.points(folds.rows.x), Tally(folds, len(path))
        for split in folds.splits():
            train = folds.train(split)
            matrix, ridges = (
                kernel_matrix(kernel, points[train], points[train]),
                path * self.scales(folds, np.array([len(train)])),
            )
            alphas, intercepts = dual_path(folds.rows.take(train), matrix, ridges, self.spec.intercept)
            tally.add(
                split.held, kernel_sums(kernel, points[split.held], points[train], alphas) + intercepts, split.repeat
            )
        return tally.candidates(self.settings(kernel, [(penalty, None) for penalty in path.tolist()]))

    def _descents(self, folds: Folds, kernel: Kernel, features: Array, path: Array, descent: Descent) -> Candidates:
        """A step that is stable on all the training rows is so on a fold's. One that is not never wins."""
        rows, counts = folds.rows, step_counts(descent)
        training = np.flatnonzero(folds.labels[0] < 0) if folds.scheme == "holdout" else None
        whole = Problem.of(moments(features, rows.y, rows.weights, training), self.spec.intercept)
        limits = [
            Modes.of(whole, penalty * self.scale).largest_step * (len(rows) / self.fold_rows) ** 2 for penalty in path
        ]
        sizes, tally = [descent.step_size or limit / 2 for limit in limits], Tally(folds, len(path) * len(counts))
        unstable = np.repeat(np.greater_equal(sizes, limits), len(counts))
        for batch in self._batches(folds, features):
            pairs = zip((self.scales(folds, batch.trained)[:, None] * path).T, sizes, strict=True)
            thetas = [Modes.of(batch.problem, ridges).thetas(counts, size) for ridges, size in pairs]
            for held, predicted in batch.predictions(np.concatenate(thetas, axis=-1)):
                tally.add(held, np.where(unstable, np.inf, predicted), batch.repeat)
        runs = [
            (penalty, Steps(count, size))
            for penalty, size in zip(path.tolist(), sizes, strict=True)
            for count in counts
        ]
        return tally.candidates(self.settings(kernel, runs))

    def _batches(self, folds: Folds, features: Array, by_repeat: list[Index] | None = None) -> Iterator[Batch]:
        for repeat, which in enumerate(by_repeat or [np.arange(folds.count)] * folds.repeats):
            for batch in batches(folds, features, self.spec.intercept, repeat, which) if len(which) else ():
                yield batch
                checkpoint()

    def _shortcuts(self, folds: Folds, hat: Hat, path: Array, tally: Tally) -> list[Index]:
        """Tally the folds that the shortcut can give. Returns those of each repeat that must be refitted."""
        left = []
        for repeat, labels in enumerate(folds.labels):
            order, starts, sizes = members(labels, folds.count)
            tasks = []
            for size in np.flatnonzero(np.bincount(sizes)).tolist():
                held = order[starts[sizes == size, None] + np.arange(size)]
                length = max(_TASK_VALUES // (size * max(len(hat.coordinates), size, len(path))), 1)
                tasks += [held[run] for run in runs(len(held), length)]

            def work(held: Index, repeat: int = repeat) -> Index:
                predicted = hat.held_out(held, path * self.scales(folds, np.array([len(hat.rows) - held.shape[1]])))
                singular = np.zeros(len(held), dtype=bool)
                if np.isnan(predicted.sum()):
                    singular[:] = np.isnan(predicted).any(axis=(1, 2)) & hat.low_rank
                    predicted = np.where(np.isnan(predicted), np.inf, predicted)[~singular]
                tally.add(held[~singular].ravel(), predicted.reshape(-1, len(path)), repeat)
                return np.asarray(held[singular, 0])

            left.append(labels[np.concatenate(threaded(work, tasks))])
        return left
