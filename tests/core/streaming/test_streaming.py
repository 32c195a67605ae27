"""Fits that read their table in chunks, against the textbook formulas on the whole of it."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.special import expit

from kernelwright.core.data.joining import take_rows
from kernelwright.core.data.rows import Rows
from kernelwright.core.data.table import as_column, row_count
from kernelwright.core.errors import BudgetError, InputError
from kernelwright.core.estimators import estimator_of
from kernelwright.core.explain.averages import effects
from kernelwright.core.kernels import KERNELS
from kernelwright.core.packing import pack, unpack
from kernelwright.core.runtime import Runtime, serial_blas, using
from kernelwright.core.spec import FitSpec, Interval
from kernelwright.core.streaming import fit, passes, patches, ridge

CHUNK = 2_500
RIDGE = {"kind": "kernel_ridge", "bandwidth": 0.4, "ridge": 0.5, "max_rank": 30}


@dataclass(frozen=True)
class Chunked:
    table: dict

    @property
    def rows(self):
        return row_count(self.table)

    @property
    def names(self):
        return list(self.table)

    def read(self, rows):
        assert rows.stop - rows.start <= CHUNK
        return take_rows(self.table, rows)


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    monkeypatch.setattr(passes, "CHUNK_ROWS", CHUNK)
    monkeypatch.setattr(fit, "PILOT_ROWS", 1_000)
    monkeypatch.setattr(fit, "_RANK", 60)
    with serial_blas:
        yield


def streamed(table, runtime=None, **spec):
    source = Chunked({name: as_column(column) for name, column in table.items()})
    with using(runtime or Runtime(method="chunks")):
        return fit.fit_source(source, TypeAdapter(FitSpec).validate_python({"target": "y"} | spec))


def plane(rows=12_000):
    """Sorted by `a`, so that no chunk is like another."""
    generator = np.random.default_rng(0)
    a, b = np.sort(generator.random(rows)), generator.random(rows)
    return generator, {"a": a, "b": b}, np.sin(5 * a) + a * b


def gaussian(x, centres, bandwidth):
    return np.exp(-0.5 * (((x[:, None] - centres) / bandwidth) ** 2).sum(axis=2))


def penalised(x, y, w, centres, penalty, mean=lambda f: f, slope=np.ones_like):
    """Newton's method on Σ w·loss + ½ penalty·βᵀKβ, for a canonical link. Gives the fitted means."""
    design = np.column_stack([gaussian(x, centres, 0.4), np.ones(len(x))])
    prior, beta = np.pad(penalty * gaussian(centres, centres, 0.4), (0, 1)), np.zeros(len(centres) + 1)
    for _ in range(7):
        f = design @ beta
        beta -= np.linalg.solve(
            design.T * (w * slope(f)) @ design + prior, design.T @ (w * (mean(f) - y)) + prior @ beta
        )
    return mean(design @ beta)


@pytest.mark.parametrize(("moment_rows", "tolerance"), [(10**6, 1e-6), (2_000, 0.003)], ids=["all", "thinned"])
def test_kernel_ridge_is_the_formula_on_its_centres(monkeypatch, moment_rows, tolerance):
    """The fit's own sampling error is 0.012, and that of the thinned rows alone would be 0.03."""
    monkeypatch.setattr(ridge, "MOMENT_ROWS", moment_rows)
    generator, table, truth = plane()
    w, y = generator.exponential(size=len(truth)), 100 + truth + 0.3 * generator.normal(size=len(truth))
    w[::7], y[::11] = 0, np.nan
    estimator = RIDGE | {"ridge": None, "ridge_per_row": 1e-5}
    found = streamed(table | {"y": y, "w": w}, weights="w", estimator=estimator)
    x, known = np.column_stack([*table.values()]), ~np.isnan(y)
    assert (found.report.rows.used, found.report.rows.dropped) == (known.sum(), (~known).sum())
    assert found.model.mean == pytest.approx(np.average(y[known], weights=w[known]))
    expected = penalised(x[known], y[known], w[known], found.model.predictor.expansion.centres, 1e-5 * known.sum())
    assert np.sqrt(np.mean((found.model.predict(table).predictions[known] - expected) ** 2)) < tolerance


@pytest.mark.parametrize("moment_rows", [10**6, 3_000], ids=["all", "thinned"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_other_families_reach_their_optimum(monkeypatch, family, moment_rows):
    """The steps stop well within the fit's own sampling error, which is about 0.03."""
    monkeypatch.setattr(ridge, "MOMENT_ROWS", moment_rows)
    generator, table, truth = plane()
    x, years = np.column_stack([*table.values()]), generator.uniform(0.5, 2, len(truth))
    if family == "binomial":
        y = 1.0 * (generator.random(len(truth)) < expit(truth))
        found = streamed(table | {"y": y}, estimator=RIDGE | {"kind": "kernel_logistic"})
        oracle = y, 1.0, found.model.predictor.expansion.centres, 0.5, expit, lambda f: expit(f) * expit(-f)
    else:
        y = generator.poisson(years * np.exp(truth))
        found = streamed(table | {"y": y, "years": years}, exposure="years", estimator=RIDGE)
        oracle = y / years, years, found.model.predictor.expansion.centres, 0.5, np.exp, np.exp
    ratios = found.model.predict(table).predictions / penalised(x, *oracle)
    assert np.sqrt(np.mean(np.log(ratios) ** 2)) < (0.003 if moment_rows > len(y) else 0.01)


def test_a_leaf_s_moments_give_the_weighted_ridge_fit_of_what_is_left():
    generator, table, truth = plane(9_000)
    rows = Rows(np.column_stack([*table.values()]), truth, generator.uniform(1, 2, len(truth)), (0, 0))
    coordinates = patches.Coordinates(KERNELS["matern32"].of(rows, np.ones(2)), np.arange(2), np.eye(2))
    leaves, points = patches.LeafCentres.among(rows.x, coordinates, len(rows))[0], coordinates(rows.x)
    sums, drawn = np.zeros(leaves.moment_shape), np.empty(len(rows))
    for chunk in slice(0, None, 2), slice(1, None, 2):
        leaves.add_moments(rows.take(chunk), sums)
        drawn[chunk] = leaves.drawn(points[chunk])
    owners, cells, shares = leaves.tree.blend(points)
    assert np.mean(drawn[owners[shares < 0.5]] == cells[shares < 0.5]) == pytest.approx(
        shares[shares < 0.5].mean(), abs=0.03
    )
    centres, width = leaves.centres[leaves.of(1)], leaves.widths[1]

    def matern(a):
        d = 3**0.5 * np.linalg.norm(a[:, None] - centres, axis=2) / width
        return (1 + d) * np.exp(-d)

    v = rows.w * (drawn == 1)
    k, moved = matern(points), generator.normal(size=len(centres))
    beta = np.linalg.solve(
        k.T * v @ k + patches._RIDGES[15] * v.sum() * matern(centres), k.T @ (v * (rows.y - k @ moved))
    )
    found = patches._path(centres, width, sums[1], matern(centres) @ moved).coefficients[15]
    np.testing.assert_allclose(k[v > 0] @ found, k[v > 0] @ beta, atol=1e-5)


@pytest.mark.parametrize(("features", "degree"), [("a", 0), ("a", 1), ("ab", 1)])
def test_a_local_fit_on_bins_is_near_the_formula_on_rows(features, degree):
    generator, table, truth = plane()
    table, w = {name: table[name] for name in features}, generator.uniform(1, 3, len(truth))
    y, x = truth + 0.3 * generator.normal(size=len(truth)), np.column_stack([*table.values()])
    estimator = {"kind": "local_polynomial" if degree else "nadaraya_watson", "bandwidth": 0.05}
    found = streamed(table | {"y": y, "w": w}, weights="w", estimator=estimator)
    for query in x[::1_000]:
        design = np.column_stack([np.ones(len(x)), x - query])[:, : 1 + degree * len(features)]
        weighted = design.T * w * gaussian(x, query[None], 0.05)[:, 0]
        expected = np.linalg.solve(weighted @ design, weighted @ y)[0]
        assert found.model.predict_matrix(query[None]).predictions[0] == pytest.approx(expected, abs=2e-3)
    assert [each.code for each in found.report.notices] == ["streamed"]


def test_a_local_fit_narrows_its_window_for_all_the_rows_and_says_when_bins_cannot():
    generator, table, truth = plane(40_000)
    y, local = np.sin(20 * table["a"]) + generator.normal(size=len(truth)), {"kind": "local_polynomial"}
    line = {"a": table["a"], "y": y}
    found = streamed(line, estimator=local)
    assert found.report.bandwidths["a"] < 0.8 * found.cv.candidates[found.cv.chosen].settings.bandwidth[0]
    answer = found.model.predict(line, Interval(kind="prediction", level=0.9))
    assert np.mean((answer.lower < y) & (y < answer.upper)) == pytest.approx(0.9, abs=0.025)
    ruled = streamed(line, estimator=local | {"bandwidth": "silverman"}).report.bandwidths["a"]
    assert ruled == pytest.approx(1.06 * table["a"].std() * len(y) ** -0.2, rel=0.02)
    narrow = streamed(table | {"y": y}, estimator={"kind": "nadaraya_watson", "bandwidth": 0.002})
    assert "bins_too_coarse" in [each.code for each in narrow.report.notices]


@pytest.mark.parametrize("moment_rows", [10**6, 8_000], ids=["all", "thinned"])
def test_the_default_learns_fine_detail_and_what_only_the_last_rows_have(monkeypatch, moment_rows):
    monkeypatch.setattr(ridge, "MOMENT_ROWS", moment_rows)
    generator, table, truth = plane(30_000)
    kind = np.where(generator.random(len(truth)) < 0.5, "old", "usual").astype(object)
    kind[-400::20], table["b"][-390::40] = "new", np.nan
    truth = truth + 0.5 * np.sin(25 * table["a"]) * np.sin(25 * np.nan_to_num(table["b"])) + 3 * (kind == "new")
    y = truth + 0.2 * generator.normal(size=len(truth))
    table |= {"kind": kind, "id": [f"row {at}" for at in range(len(y))]}
    found = streamed(table | {"y": y})
    report, model = found.report, unpack(*pack(found.model))
    assert (report.features, report.rows.used, report.solver.method) == (["a", "b", "kind"], len(y), "leaves")
    answer = model.predict(table, Interval(kind="prediction", level=0.9))
    errors = answer.predictions - truth
    assert np.sqrt(np.mean(errors**2)) < 0.06
    assert abs(errors[kind == "new"].mean()) < 0.3
    assert answer.flags.keys() <= {"filled_input", "far_from_data"}
    assert np.mean((answer.lower < y) & (y < answer.upper)) == pytest.approx(0.9, abs=0.03)
    assert report.held_out.rows.rmse == pytest.approx(np.sqrt(0.04 + np.mean(errors**2)), rel=0.07)
    np.testing.assert_array_equal(model.held_out.y, y[model.held_out.numbers])
    assert (model.held_out.total, "rows_sampled" in [each.code for each in effects(model).notices]) == (len(y), True)
    some = take_rows({name: as_column(table[name]) for name in report.features}, slice(0, None, 999))
    above, below = (model.predict(some | {"a": some["a"] + step}).predictions for step in (1e-6, -1e-6))
    slopes = model.predict(some, slopes=True).slopes["a"]
    assert np.median(np.abs(slopes - (above - below) / 2e-6)) < 1e-3
    a, b = generator.random((2, 200))
    answer = model.predict({"a": a, "b": b, "kind": ["old"] * 200}, Interval(), slopes=True)
    true = 5 * np.cos(5 * a) + b + 12.5 * np.cos(25 * a) * np.sin(25 * b)
    assert np.mean((answer.lower_slopes["a"] < true) & (true < answer.upper_slopes["a"])) > 0.9


def test_a_result_sent_back_fits_the_same_model_and_idle_leaves_are_not_kept():
    generator, table, _ = plane(20_000)
    truth = np.exp(2 * table["a"] + table["b"])
    table |= {"y": truth * generator.lognormal(-0.125, 0.5, len(truth))}
    first = streamed(table)
    predicted = first.model.predict(table).predictions
    assert predicted.mean() == pytest.approx(table["y"].mean(), rel=0.003)
    assert first.report.solver.rank < 60 + 4 * patches.CENTRES
    again = streamed(table, estimator=estimator_of(first.report.estimator))
    np.testing.assert_allclose(again.model.predict(table).predictions, predicted, rtol=1e-5)


def test_wild_rows_are_left_out_of_every_chunk():
    generator, table, truth = plane()
    y = truth + 0.1 * generator.normal(size=len(truth))
    y[50::100] += 30
    found = streamed(table | {"y": y}, family="robust", estimator=RIDGE)
    assert set(range(50, len(y), 100)) <= set(found.report.wild_rows)
    assert len(found.report.wild_rows) < 130
    assert np.abs(found.model.predict(table).predictions - truth).mean() < 0.02


def test_a_table_with_few_targets_is_tuned_on_those_that_it_has():
    generator, table, truth = plane(60_000)
    y = np.where(np.arange(len(truth)) % 200, np.nan, truth + 0.05 * generator.normal(size=len(truth)))
    found = streamed(table | {"y": y}, estimator={"kind": "kernel_ridge", "max_rank": 30})
    assert "a fit on 300 of them" in found.report.notices[0].detail
    assert "59,700 of 60,000 rows were dropped" in found.report.notices[1].detail
    with pytest.raises(InputError, match="no complete row"):
        streamed(table | {"y": np.nan * y})


def test_the_default_streams_labels_and_a_series():
    generator, table, truth = plane(8_000)
    chances = expit(2 * truth)
    found = streamed(table | {"y": np.where(generator.random(len(truth)) < chances, "yes", "no")})
    assert np.abs(found.model.predict(table).predictions - chances).mean() < 0.025
    entropy = -np.mean(chances * np.log(chances) + (1 - chances) * np.log1p(-chances))
    assert found.report.held_out.rows.log_loss == pytest.approx(entropy, abs=0.05)
    hours = np.arange(len(truth))
    series, truth = {"when": hours.astype("datetime64[h]")}, hours / 4_000 + np.sin(2 * np.pi * hours / 24)
    found = streamed(series | {"y": truth + 0.2 * generator.normal(size=len(hours))})
    assert np.abs(found.model.predict(series).predictions - truth).mean() < 0.05
    assert found.report.held_out.future.column == "when"


def test_a_faulty_cell_is_named_by_its_row_in_the_whole_table():
    _, table, truth = plane()
    w = np.ones(len(truth))
    w[11_111] = -1
    with pytest.raises(InputError, match="holds -1 in row 11111"):
        streamed(table | {"y": truth, "w": w}, weights="w", estimator=RIDGE)


def test_the_plan_keeps_the_centres_that_its_cores_can_afford():
    _, table, truth = plane(40_000)
    estimator, runtime = RIDGE | {"kernel": "matern32", "max_rank": 100}, Runtime(method="chunks", time_limit=0.08)
    one, four = (
        streamed(table | {"y": truth}, replace(runtime, threads=count), estimator=estimator).report for count in (1, 8)
    )
    assert one.solver.rank < four.solver.rank == 100
    assert "rank_limited" in [each.code for each in one.notices]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"estimator": {"kind": "kernel_ridge"}}, "kernel_ridge without max_rank"),
        ({"estimator": {"kind": "nadaraya_watson", "bandwidth": 1}}, "three or more features"),
        ({"target": ["y", "a"]}, "A list of targets"),
        ({"target": "c", "categories": ["c"]}, "three or more classes"),
    ],
)
def test_what_cannot_stream_and_passes_the_memory_is_refused(spec, cause):
    _, table, truth = plane(100_000)
    with pytest.raises(BudgetError, match=f"{cause} needs the whole table in memory"):
        streamed(table | {"y": truth, "c": np.arange(len(truth)) % 3}, Runtime(memory=5 * 2**20), **spec)


def test_a_monotone_feature_stays_so():
    x = np.random.default_rng(0).random(4_000)
    estimator = {"kind": "kernel_ridge", "bandwidth": 0.05, "ridge": 1, "max_rank": 40, "monotone": {"x": "increasing"}}
    fitted = streamed({"x": x, "y": 5 * x + np.sin(20 * x)}, estimator=estimator)
    assert (fitted.report.rows.used, fitted.report.estimator.monotone) == (4_000, {"x": "increasing"})
    assert np.diff(fitted.model.predict({"x": np.linspace(0, 1, 200)}).predictions).min() > -1e-12


def test_the_default_keeps_an_offset_for_each_of_more_labels_than_centres():
    generator = np.random.default_rng(0)
    a, codes, offsets = generator.random(6_000), generator.integers(0, 150, 6_000), generator.normal(size=150)
    table = {"a": a, "shop": [f"s{code}" for code in codes]}
    found = streamed(table | {"y": 3 * a + offsets[codes] + generator.normal(0, 0.2, 6_000)})
    assert np.std(found.model.predict(table).predictions - 3 * a - offsets[codes]) < 0.06


def test_a_narrow_peak_is_not_wild(monkeypatch):
    monkeypatch.setattr(fit, "PILOT_ROWS", 400)
    generator = np.random.default_rng(0)
    a, b = generator.random(6_000), generator.random(6_000)
    peak = 8 * np.exp(-((a - 0.5) ** 2 + (b - 0.5) ** 2) / 2 / 0.02**2)
    found = streamed({"a": a, "b": b, "y": 3 * a + np.sin(4 * b) + peak + 0.2 * generator.normal(size=6_000)})
    assert (found.report.family, found.report.wild_rows) == ("gaussian", None)


def test_a_holdout_table_gives_the_held_out_error():
    _, table, truth = plane(4_000)
    holdout = {name: column[::20] for name, column in (table | {"y": truth + 5}).items()}
    spec = TypeAdapter(FitSpec).validate_python({"target": "y", "estimator": RIDGE, "cv": {"scheme": "holdout"}})
    with using(Runtime(method="chunks")):
        found = fit.fit_source(Chunked(table | {"y": truth}), spec, holdout=holdout)
    assert found.report.held_out.rows.rmse == pytest.approx(5, rel=0.05)
