"""Bandwidths that are chosen without cross-validation: `plug_in` and `aicc`."""

from dataclasses import replace

import numpy as np
import pytest

from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import InputError
from kernelwright.core.spec import CrossValidation, Grid
from tests.core.local import oracle
from tests.core.local.references import R, example
from tests.core.local.tables import fitted, table


def aicc(rows, parts_at):
    hat, count = np.array([parts_at(x)[0] for x in rows.x]), len(rows)
    return np.log(np.mean((rows.y - hat @ rows.y) ** 2)) + (count + hat.trace()) / (count - hat.trace() - 2)


@pytest.mark.parametrize("name", ["crash", "wave", "ozone"])
def test_plug_in_equals_dpill(name):
    report = fitted(example(name).only([0]), 1, bandwidth="plug_in").report
    assert report.estimator.bandwidth == pytest.approx(R[f"dpill {name}"], rel=1e-6)


def test_plug_in_follows_the_units_and_the_kernel():
    rows = example("wave")
    moved = replace(rows, x=1e6 * rows.x + 1e9, y=rows.y / 1e5 + 3)
    (bandwidth,) = fitted(moved, 1, kernel="epanechnikov", bandwidth="plug_in").report.estimator.bandwidth
    assert bandwidth == pytest.approx(1e6 * R["dpill wave"][0] * (30 * np.sqrt(np.pi)) ** 0.2, rel=1e-6)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (table("even", 50, 2), "one numeric feature"),
        (table("even", 4, 1), "cannot estimate"),
        (replace(table("even", 50, 1), y=np.ones(50)), "cannot estimate"),
        (replace(table("even", 50, 1), x=np.ones((50, 1))), "cannot estimate"),
    ],
)
def test_plug_in_says_where_it_does_not_apply(rows, message):
    with pytest.raises(InputError, match=message):
        fitted(rows, 1, bandwidth="plug_in")


@pytest.mark.parametrize("name", ["crash", "wave", "ozone"])
@pytest.mark.parametrize("degree", [0, 1])
def test_aicc_finds_the_optimum_of_np_or_a_better_one(name, degree):
    rows, (lowest, *theirs) = example(name), R[f"aicc {name} {degree}"]
    ours = fitted(rows, degree, criterion="aicc").report.estimator.bandwidth
    at_ours, at_theirs = (
        aicc(rows, lambda x, h=h: oracle.parts(rows, x, "gaussian", degree, np.array(h))) for h in (ours, theirs)
    )
    assert at_theirs == pytest.approx(lowest, abs=1e-6)
    assert at_ours <= lowest + 1e-6


def test_aicc_chooses_among_spans_and_a_scheme_then_scores_the_choice():
    rows, spans, cv = example("crash"), [0.15, 0.25, 0.35, 0.5, 0.8], CrossValidation(scheme="kfold")
    best = min(spans, key=lambda span: aicc(rows, lambda x: oracle.span_parts(rows, x, "tricube", 2, span)))
    report = fitted(rows, 2, cv, span=Grid(spans), criterion="aicc").report
    assert report.estimator.span == best
    assert report.cv.mse == fitted(rows, 2, cv, span=best).report.cv.mse


def test_aicc_says_when_it_had_only_the_means_of_replicates():
    report = fitted(example("crash"), 1, CrossValidation(), criterion="aicc").report
    assert "aicc_of_means" in [notice.code for notice in report.notices]


def test_aicc_needs_rows_to_spare():
    with pytest.raises(InputError, match="AICc needs"):
        fitted(Rows(np.arange(3.0)[:, None], np.array([1.0, 3, 2]), None, (0,)), 1, criterion="aicc")
