"""Prometheus metrics. No label holds a client's text, so the number of series is bounded."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from prometheus_client import REGISTRY, Counter, Histogram, Metric, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

disable_created_metrics()  # type: ignore[no-untyped-call]

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE"})
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

_REQUESTS = Histogram(
    "kernelwright_request_seconds", "Time to answer a request.", ["method", "route", "status"], buckets=_SECONDS
)
_FITS = Histogram("kernelwright_fit_seconds", "Time that a fit ran, by how it ended.", ["state"], buckets=_SECONDS)
PREDICTED_ROWS = Counter("kernelwright_predicted_rows", "Rows predicted.")
MODEL_LOADS = Counter("kernelwright_model_loads", "Models read from their files into the cache.")

_requests = cache(_REQUESTS.labels)


def request_ended(method: str, route: str, status: int, seconds: float) -> None:
    _requests(method if method in _METHODS else "other", route, status).observe(seconds)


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
