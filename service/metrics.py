"""Prometheus metrics. The only label that holds a client's text is `model`, and its values are limited in number."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
from prometheus_client import REGISTRY, Counter, Gauge, Histogram, Metric, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.registry import Collector

disable_created_metrics()  # type: ignore[no-untyped-call]

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"})
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

_REQUESTS = Histogram(
    "kernelwright_request_seconds", "Time to answer a request.", ["method", "route", "status"], buckets=_SECONDS
)
_FITS = Histogram("kernelwright_fit_seconds", "Time that a fit ran, by how it ended.", ["state"], buckets=_SECONDS)
_PREDICTED_ROWS = Counter("kernelwright_predicted_rows", "Rows predicted.")
MODEL_LOADS = Counter("kernelwright_model_loads", "Models read from their files into the cache.")
MODEL_CACHE_BYTES = Gauge("kernelwright_model_cache_bytes", "Memory held by models.", multiprocess_mode="livesum")
POOL_REQUESTS = Gauge(
    "kernelwright_pool_requests", "Requests in the pool of threads.", ["lane", "state"], multiprocess_mode="livesum"
)
_MODEL_REQUESTS = Histogram(
    "kernelwright_model_request_seconds", "Time to predict or score.", ["model", "status"], buckets=_SECONDS
)
_MODEL_ROWS = Counter("kernelwright_model_rows", "Rows predicted.", ["model"])
_FLAGGED_ROWS = Counter("kernelwright_model_flagged_rows", "Predicted rows that had a flag.", ["model", "flag"])

_requests, _model_requests = cache(_REQUESTS.labels), cache(_MODEL_REQUESTS.labels)
_model_rows, _flagged_rows = cache(_MODEL_ROWS.labels), cache(_FLAGGED_ROWS.labels)


class ByModel:
    """Hands out the values of the label `model`, for models that exist."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._named: set[str] = set()

    def label(self, name: str) -> str:
        if len(self._named) < self._most:
            self._named.add(name)
        return name if name in self._named else "(other)"  # No model can have this name.


def rows_predicted(model: str, rows: int, flags: Mapping[str, Sized]) -> None:
    _PREDICTED_ROWS.inc(rows)
    _model_rows(model).inc(rows)
    for flag, flagged in flags.items():
        _flagged_rows(model, flag).inc(len(flagged))


def forget_dead_processes() -> None:
    """The gauges of a process that this one replaces would be added for ever."""
    if folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
        for path in Path(folder).glob("gauge_livesum_*.db"):
            if not psutil.pid_exists(pid := int(path.stem.rpartition("_")[2])):
                with suppress(FileNotFoundError):  # Another process is doing the same.
                    mark_process_dead(pid)  # type: ignore[no-untyped-call]


def request_ended(method: str, route: str, status: int, seconds: float, model: str | None) -> None:
    _requests(method if method in _METHODS else "other", route, status).observe(seconds)
    if model is not None:
        _model_requests(model, status).observe(seconds)


def fit_ended(state: str, seconds: float) -> None:
    _FITS.labels(state).observe(seconds)


@dataclass(frozen=True)
class _Scrape(Collector):
    fits: Mapping[str, int] | None
    causes: Iterable[tuple[str, bool]]

    def collect(self) -> Iterator[Metric]:
        several = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        yield from (MultiProcessCollector(None) if several else REGISTRY).collect()  # type: ignore[no-untyped-call]
        yield GaugeMetricFamily("kernelwright_catalogue_up", "Whether the catalogue answers.", self.fits is not None)
        unfinished = GaugeMetricFamily("kernelwright_fits", "Unfinished fits, in the whole store.", labels=["state"])
        for state, count in (self.fits or {}).items():
            unfinished.add_metric([state], count)
        yield unfinished
        degraded = GaugeMetricFamily("kernelwright_degraded", "Whether this ails the server.", labels=["cause"])
        for cause, present in self.causes:
            degraded.add_metric([cause], present)
        yield degraded


def exposition(fits: Mapping[str, int] | None, causes: Iterable[tuple[str, bool]]) -> bytes:
    """The sums over all of this server's processes. `fits` counts each state, and is None if the catalogue is away."""
    return generate_latest(_Scrape(fits, causes))
