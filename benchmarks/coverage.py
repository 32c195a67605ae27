"""How often 95% intervals hold the true curve, its slopes and new observations, in seeded simulations of tuned fits."""

import numpy as np

from benchmarks.harness import Result, timed
from tests.core.simulations import ESTIMATORS, SIMULATIONS, coverage, slope_coverage

RUNS = {name: 6 if rows > 1_000 else 20 for name, (rows, *_) in SIMULATIONS.items()}
"""A large table's curve has many independent parts, so fewer runs measure it as well."""
SLOPE_RUNS = 4


def intervals(_):
    for kind, estimator in ({"average": None} | ESTIMATORS).items():
        seconds, found = timed(
            lambda e=estimator: {name: coverage(name, e, RUNS[name]) for name in SIMULATIONS}, most=1
        )
        for position, interval in enumerate(["confidence", "prediction"]):
            shares = {name: pair[position] for name, pair in found.items()}
            mean, worst = np.mean(list(shares.values())), min(shares, key=shares.get)
            answer = f"{mean:.1%} on average; {shares[worst]:.1%} ({worst}) to {max(shares.values()):.1%}"
            work = f"Coverage of 95% {interval} intervals, `{kind}`"
            yield Result(work, "", seconds / sum(RUNS.values()), answer=answer, agrees=shares[worst] >= 0.92)


def slopes(_):
    for kind, estimator in ({"average": None} | ESTIMATORS).items():
        seconds, found = timed(lambda e=estimator: {n: slope_coverage(n, e, SLOPE_RUNS) for n in SIMULATIONS}, most=1)
        (mean, width), worst = np.mean(list(found.values()), axis=0), min(found, key=found.get)
        answer = f"{mean:.1%} on average; {found[worst][0]:.1%} at least ({worst}); {width:.1f} times the width needed"
        work = f"Coverage of slopes' 95% bounds, `{kind}`"
        yield Result(work, "", seconds / len(found) / SLOPE_RUNS, answer=answer, agrees=mean >= 0.92)


CASES = [intervals, slopes]
