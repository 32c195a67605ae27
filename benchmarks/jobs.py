"""A fit and a prediction, stated once and run through either interface."""

import json
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from pydantic import TypeAdapter

from benchmarks import peers
from benchmarks.harness import QUICK, Result, columns, duration, gap, timed
from kernelwright.core.fitting import fit
from kernelwright.core.spec import FitSpec, Interval

EXACT = 1e-6


@dataclass(frozen=True)
class Job:
    """Fit `rows` of a table, and predict half as many new ones."""

    shape: str
    rows: int
    width: int
    estimator: dict | None
    cv: dict | None = None
    weighted: bool = False
    asks: dict = field(default_factory=dict)
    """Fields of the prediction request."""
    last: str = "number"
    """The last feature's type."""
    classes: bool = False

    @cached_property
    def arrays(self):
        x, y, queries, truth = peers.table(self.shape, self.rows, self.width, held=self.rows // 2)
        if self.last == "category":
            x[:, -1], queries[:, -1] = (np.digitize(part[:, -1], [-0.5, 0.5]) for part in (x, queries))
        if self.classes:
            y, truth = 1.0 * (y > np.median(y)), 1.0 * (truth > np.median(y))
        return x, y, queries, truth

    @cached_property
    def weights(self):
        return 1.0 + np.arange(self.rows) % 4 if self.weighted else None

    @cached_property
    def groups(self):
        return np.arange(self.rows) % 20

    def _table(self, x, y=None):
        table, last = columns(x, y), f"x{self.width - 1}"
        if self.last == "category":
            table[last] = np.array(["low", "middle", "high"])[table[last].astype(int)]
        if self.last == "date":
            table[last] = np.datetime64("2026-01-01T00:00:00") + (86_400 * table[last]).astype(int)
        return table

    @cached_property
    def _request(self):
        x, y, queries, truth = self.arrays
        table, spec = self._table(x, y), {"target": "y", "estimator": self.estimator, "cv": self.cv}
        if self.weighted:
            table["w"], spec["weights"] = self.weights, "w"
        if self.cv and "column" in self.cv:
            table["group"] = self.groups
        holdout = self._table(queries, truth) if self.cv == {"scheme": "holdout"} else None
        return table, spec, holdout, self._table(queries)

    @cached_property
    def through_core(self):
        table, fields, holdout, queries = self._request
        spec = TypeAdapter(FitSpec).validate_json(json.dumps(fields, default=np.ndarray.tolist))
        asks = self.asks | ({"interval": Interval(**self.asks["interval"])} if "interval" in self.asks else {})

        def work():
            fitted = fit(table, spec, holdout=holdout)
            return fitted.report, fitted.model.predict(queries, **asks).predictions

        return timed(work, patience=0.5)

    def over_http(self, service):
        table, spec, holdout, queries = self._request
        fitted = service.fit(table, **spec | ({"cv": self.cv | {"data": holdout}} if holdout else {}))
        predicted = service.predict(queries, **self.asks)
        return timed(lambda: (fitted(), predicted()), patience=0.5)[0]

    def beside(self, service, work, peer_name, peer, judge=None):
        """`peer(job)` gives the answer that `judge(job, report, predictions, answer)` compares with ours."""
        (core, ours), http = self.through_core, self.over_http(service)
        peer_seconds, theirs = timed(lambda: peer(self), patience=0.5)
        answer, agrees = (judge or same_predictions)(self, *ours, theirs)
        quick = peer_seconds < QUICK
        other = f"core; HTTP {duration(http)}" if quick else f"HTTP; core {duration(core)}"
        seconds = core if quick else http
        return Result(self._title(work), peer_name, seconds, peer_seconds, 2, f"{other}; {answer}", agrees)

    def beside_ours(self, service, work, nearest_name, nearest):
        """For work that no peer does."""
        core, http, tuned = self.through_core[0], self.over_http(service), nearest.through_core[0]
        return Result(self._title(work), f"Ours, {nearest_name}", core, tuned, answer=f"core; HTTP {duration(http)}")

    def _title(self, work):
        return f"{work}, {self.rows:,} x {self.width}, {self.shape}"


def same_predictions(job, _, ours, theirs):
    x, y, queries, _ = job.arrays
    compared = np.isfinite(theirs) & ((queries >= x.min(axis=0)) & (queries <= x.max(axis=0))).all(axis=1)
    off = gap(ours[compared], theirs[compared], y)
    return f"within {off:.0e}", off < EXACT


def same_cv_error(_, report, __, error):
    off = abs(report.cv.mse / error - 1)
    return f"best error within {off:.0e}", off < 1e-4


def no_worse(job, _, ours, theirs):
    errors = [np.sqrt(np.nanmean((predicted - job.arrays[3]) ** 2)) for predicted in (ours, theirs)]
    return f"test RMSE {errors[0] / errors[1] - 1:+.1%}", errors[0] < 1.05 * errors[1]
