"""Cross-validation of one kernel and bandwidth: one factorisation for every ridge, fold and count of steps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.linalg.tiles import kernel_matrix, kernel_sums, runs
from kernelwright.core.report import Steps
from kernelwright.core.ridge.descent import Modes
from kernelwright.core.ridge.hat import CholeskyHat, FeatureHat, Hat, KernelHat
from kernelwright.core.ridge.pricing import Path, Work, features_for
from kernelwright.core.ridge.refits import BATCH_VALUES, Batch, batches, members
from kernelwright.core.ridge.settings import path_settings, ridge_scale
from kernelwright.core.ridge.space import Space
from kernelwright.core.ridge.spectrum import CLEAR_RIDGE, Problem, centred, moments
from kernelwright.core.ridge.tridiagonal import dual_path
from kernelwright.core.runtime import progress, stage, step, threaded
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Candidates, Tally
from kernelwright.core.spec import Descent

_TASK_VALUES = 2**18


@dataclass(frozen=True)
class Scorer:
    """On a sample of the rows, the penalties keep the strength that they have on the whole table."""

    path: Path
    table_rows: float
    fold_rows: int
    """The rows of the task's own folds."""

    def __call__(self, folds: Folds, space: Space) -> Candidates:
        spec, given, points = self.path.spec, self.path.penalties, space.points(folds.rows.x)
        with np.errstate(over="ignore"):
            trace = float(folds.rows.w @ space.kernel.diagonal(points))
        if not np.isfinite(trace):
            failed = Tally(folds, 1).add(folds.held, np.full((len(folds.held), 1), np.inf))
            return failed.candidates(path_settings(spec, space, self.table_rows, [((given or [1.0])[0], None)]))
        path = np.array(given) if given else (trace or 1) * 10**self.path.decades / ridge_scale(spec, self.table_rows)
        with stage(0, 0.6):
            paths = self._prepared(
                replace(folds, rows=centred(folds.rows, spec.intercept)[0]), space, points, path, trace
            )
        refines = not given and not spec.descent and not paths.refits_kernel
        with stage(0.6, 0.9 if refines else 1):
            if paths.refits_kernel:
                return paths.kernel_refits(
                    points, path if given else np.geomspace(path[0], path[-1], 3 * len(path) - 2)
                )
            scored = paths.descents(path, spec.descent) if spec.descent else paths.ridges(path)
        if not refines or not (vertex := _vertex(path, scored.errors)):
            return scored
        with stage(0.9, 1):
            return Candidates.join([scored, paths.ridges(np.array([vertex]))])

    def scales(self, folds: Folds, trained: Array) -> Array:
        """What turns a penalty into the ridge of folds that train on so many rows."""
        if self.path.spec.ridge_per_row is None:
            return np.ones(len(trained))
        return trained * (folds.rows.copies * self.fold_rows / len(folds.rows))

    def _prepared(self, folds: Folds, space: Space, points: Array, path: Array, trace: float) -> "_Paths":
        rows, work, intercept = folds.rows, Work(self.path, folds, len(folds.rows)), self.path.spec.intercept
        with stage(0, 0.6):
            features = features_for(work, space, points, float(path.min()))
        hat: Hat | None = None
        if features is None and work.prefers_shortcut(None):
            matrix = kernel_matrix(space.kernel, points, points)
            ridge = float(path[0] * self.scales(folds, np.array([len(rows) - 1.0]))[0])
            direct = work.one_ridge and ridge > CLEAR_RIDGE * trace
            hat = CholeskyHat(rows, matrix, intercept, ridge) if direct else KernelHat(rows, matrix, intercept)
        elif features is not None and work.prefers_shortcut(features.shape[1]):
            with stage(0.6, 1):
                hat = FeatureHat(rows, features, intercept)
            hat = None if hat.faint(path) and not folds.single else hat
        return _Paths(self, folds, space, features, hat)


def _vertex(path: Array, errors: Array) -> float | None:
    """The lowest point of the parabola through the best of log-spaced penalties and its neighbours."""
    best = int(errors.argmin())
    if not 0 < best < len(path) - 1 or np.isinf(errors[best - 1 : best + 2]).any():
        return None
    before, after = errors[best - 1] - errors[best], errors[best + 1] - errors[best]
    return float(path[best] * (path[1] / path[0]) ** ((before - after) / (2 * (before + after))))


@dataclass(frozen=True)
class _Paths:
    scorer: Scorer
    folds: Folds
    space: Space
    features: Array | None
    hat: Hat | None

    @property
    def refits_kernel(self) -> bool:
        return self.features is None and self.hat is None

    def kernel_refits(self, points: Array, path: Array) -> Candidates:
        folds, kernel, tally = self.folds, self.space.kernel, Tally(self.folds, len(path))
        for index, split in enumerate(folds.splits()):
            with step(index, folds.count * folds.repeats):
                train = folds.train(split)
                matrix, ridges = (
                    kernel_matrix(kernel, points[train], points[train]),
                    path * self._scales(np.array([len(train)])),
                )
                alphas, intercepts = dual_path(folds.rows.take(train), matrix, ridges, self.scorer.path.spec.intercept)
                tally.add(
                    split.held,
                    kernel_sums(kernel, points[split.held], points[train], alphas) + intercepts,
                    split.repeat,
                )
        return self._candidates(tally, [(penalty, None) for penalty in path.tolist()])

    def ridges(self, path: Array) -> Candidates:
        tally = Tally(self.folds, len(path))
        for batch in self._shortcuts(self.hat, path, tally) if self.hat else self._all_batches():
            problem = batch.problem
            thetas = problem.filtered(problem.gains(self._scales(batch.trained)[:, None] * path, batch.trained))
            for held, predicted in batch.predictions(thetas):
                tally.add(held, predicted, batch.repeat)
        return self._candidates(tally, [(penalty, None) for penalty in path.tolist()])

    def descents(self, path: Array, descent: Descent) -> Candidates:
        """A step that is stable on all the training rows is so on a fold's. One that is not never wins."""
        assert self.features is not None
        rows, spec, counts = self.folds.rows, self.scorer.path.spec, self.scorer.path.steps
        training = np.flatnonzero(self.folds.labels[0] < 0) if self.folds.scheme == "holdout" else None
        whole = Problem.of(moments(self.features, rows.y, rows.weights, training), spec.intercept)
        scale, thinning = ridge_scale(spec, self.scorer.table_rows), self.scorer.fold_rows / len(rows)
        limits = [Modes.of(whole, penalty * scale).largest_step / thinning**2 for penalty in path]
        sizes, tally = [descent.step_size or limit / 2 for limit in limits], Tally(self.folds, len(path) * len(counts))
        unstable = np.repeat(np.greater_equal(sizes, limits), len(counts))
        for batch in self._all_batches():
            ridges = self._scales(batch.trained)[:, None] * path
            thetas = [
                Modes.of(batch.problem, each).thetas(counts, size) for each, size in zip(ridges.T, sizes, strict=True)
            ]
            for held, predicted in batch.predictions(np.concatenate(thetas, axis=-1)):
                tally.add(held, np.where(unstable, np.inf, predicted), batch.repeat)
        pairs = zip(path.tolist(), sizes, strict=True)
        return self._candidates(tally, [(penalty, Steps(count, size)) for penalty, size in pairs for count in counts])

    def _candidates(self, tally: Tally, path: list[tuple[float, Steps | None]]) -> Candidates:
        return tally.candidates(path_settings(self.scorer.path.spec, self.space, self.scorer.table_rows, path))

    def _scales(self, trained: Array) -> Array:
        return self.scorer.scales(self.folds, trained)

    def _all_batches(self) -> Iterable[Batch]:
        return self._kept_batches or self._batches([np.arange(self.folds.count)] * self.folds.repeats)

    @cached_property
    def _kept_batches(self) -> list[Batch]:
        """Where they are small, so that a second path finds them diagonalised."""
        assert self.features is not None
        small = self.folds.count * self.folds.repeats * self.features.shape[1] ** 2 <= BATCH_VALUES
        return list(self._batches([np.arange(self.folds.count)] * self.folds.repeats)) if small else []

    def _batches(self, by_repeat: list[Index]) -> Iterable[Batch]:
        assert self.features is not None
        done, total = 0, sum(map(len, by_repeat))
        for repeat, which in enumerate(by_repeat):
            for batch in batches(self.folds, self.features, self.scorer.path.spec.intercept, repeat, which):
                yield batch
                progress((done := done + len(batch.held)) / total)

    def _shortcuts(self, hat: Hat, path: Array, tally: Tally) -> Iterable[Batch]:
        """Tally the folds that the shortcut is sure of. The others are left to be refitted."""
        tasks = []
        for repeat, labels in enumerate(self.folds.labels):
            order, starts, sizes = members(labels, self.folds.count)
            for size in np.flatnonzero(np.bincount(sizes)).tolist():
                held = order[starts[sizes == size, None] + np.arange(size)]
                length = max(_TASK_VALUES // (size * max(len(hat.coordinates), size, len(path))), 1)
                tasks += [(repeat, held[run]) for run in runs(len(held), length)]

        def work(task: tuple[int, Index]) -> Index:
            repeat, held = task
            predicted = hat.held_out(held, path * self._scales(np.array([len(hat.rows) - held.shape[1]])))
            unsure = np.zeros(len(held), dtype=bool)
            if np.isnan(predicted.sum()):
                unsure[:] = np.isnan(predicted).any(axis=(1, 2)) & hat.low_rank
                predicted = np.where(np.isnan(predicted), np.inf, predicted)[~unsure]
            tally.add(held[~unsure].ravel(), predicted.reshape(-1, len(path)), repeat)
            return np.asarray(self.folds.labels[repeat, held[unsure, 0]])

        left = threaded(work, tasks)
        if not any(map(len, left)):
            return []
        owners = [repeat for repeat, _ in tasks]
        return self._batches(
            [
                np.concatenate([each for each, owner in zip(left, owners, strict=True) if owner == repeat])
                for repeat in range(self.folds.repeats)
            ]
        )
