"""The default model on tables as people have them."""

from dataclasses import replace

import numpy as np
import pytest

from kernelwright.core.errors import InputError
from kernelwright.core.estimators import estimator_of
from kernelwright.core.fitting import fit
from kernelwright.core.packing import pack, unpack
from kernelwright.core.spec import FitSpec, Interval, KernelRidge, LocalPolynomial, NadarayaWatson

DEFAULT = FitSpec(target="y")


def houses(size=300, seed=0):
    """Skewed, with labels, and with gaps that tell something."""
    generator = np.random.default_rng(seed)
    area, age = generator.lognormal(size=size), generator.uniform(0, 80, size)
    town, unknown = generator.integers(0, 4, size), generator.random(size) < 0.3
    truth = np.exp(0.7 * np.log(area) + 0.3 * town - np.where(unknown, 1.2, age / 80))
    return {
        "area": area,
        "age": np.where(unknown, np.nan, age),
        "town": np.array(["north", "east", "south", None], dtype=object)[town].tolist(),
        "y": truth * generator.lognormal(-0.005, 0.1, size),
    }, truth


def taken(table, rows):
    return {name: np.asarray(column, dtype=object)[rows].tolist() for name, column in table.items()}


@pytest.mark.parametrize("estimator", [None, NadarayaWatson(), LocalPolynomial(), KernelRidge()])
def test_gaps_are_kept_by_every_tuned_kind(estimator):
    (table, _), (queries, truth) = houses(), houses(seed=1)
    fitted = fit(table, replace(DEFAULT, estimator=estimator), test=queries)
    answer = fitted.model.predict(queries)
    lacking = np.isnan(queries["age"]) | np.equal(queries["town"], None)
    assert (fitted.report.rows.used, fitted.report.test.rows.used, fitted.report.test.unanswered) == (300, 300, 0)
    assert answer.flags["filled_input"].tolist() == np.flatnonzero(lacking).tolist()
    assert np.median(np.abs(answer.predictions / truth - 1)) < (0.25 if estimator else 0.05)


def test_dropped_gaps_are_counted_truly():
    table = houses()[0]
    lacking = int((np.isnan(table["age"]) | np.equal(table["town"], None)).sum())
    report = fit(table, replace(DEFAULT, missing="drop"), test=table).report
    assert (report.rows.dropped, report.test.rows.dropped, report.test.unanswered) == (lacking, lacking, 0)


def test_the_estimator_in_a_result_fits_the_same_model_and_is_stored_whole():
    (table, _), (queries, _) = houses(), houses(seed=1)
    fitted = fit(table, DEFAULT)
    again = fit(table, replace(DEFAULT, estimator=estimator_of(fitted.report.estimator))).model
    first, stored = (
        each.predict(queries, Interval(kind="prediction")) for each in (fitted.model, unpack(*pack(fitted.model)))
    )
    assert again.predict(queries).predictions == pytest.approx(first.predictions, rel=1e-3)
    assert stored.upper.tolist() == first.upper.tolist()


def test_units_origins_and_the_order_of_rows_and_columns_change_nothing():
    def moved(table):
        return {
            "town": table["town"],
            "age": 1e4 + table["age"] / 12,
            "area": 1e3 * table["area"],
            "y": 50 + 9 * table["y"],
        }

    (table, _), (queries, _) = houses(), houses(seed=1)
    plain = fit(table, DEFAULT).model.predict(queries).predictions
    other = fit(taken(moved(table), np.random.default_rng(0).permutation(300)), DEFAULT).model.predict(moved(queries))
    assert (other.predictions - 50) / 9 == pytest.approx(plain, abs=2e-3 * plain.std())


def test_a_skewed_target_is_still_predicted_by_its_mean():
    generator = np.random.default_rng(0)
    x = generator.random(1_500)
    fitted = fit({"x": x, "y": np.exp(2 * x + generator.normal(size=1_500))}, DEFAULT)
    assert any(member.log_shift is not None for member in fitted.report.estimator.members)
    assert np.mean(fitted.model.predict({"x": x}).predictions / np.exp(2 * x + 0.5)) == pytest.approx(1, abs=0.08)


def test_a_row_far_out_along_one_feature_gets_a_sober_answer():
    table = houses()[0]
    answer = fit(table, DEFAULT).model.predict({"area": [1e6, 1], "age": [20, -1e6], "town": ["east", "east"]})
    assert answer.flags["extrapolated"].tolist() == [0, 1]
    assert 0 <= answer.predictions.min() <= answer.predictions.max() < 1.5 * table["y"].max()


def test_numbers_can_be_declared_labels():
    generator = np.random.default_rng(0)
    code, effects = generator.integers(0, 6, 200), np.array([3, -2, 5, 0, 4, -1])
    table = {"code": 1_000 + code, "y": effects[code] + 0.1 * generator.normal(size=200)}
    answer = fit(table, replace(DEFAULT, categories=["code"])).model.predict({"code": np.arange(1_000, 1_007)})
    assert answer.predictions[:6] == pytest.approx(effects, abs=0.1)
    assert answer.flags["unseen_category"].tolist() == [6]


def test_the_held_out_error_does_not_flatter_the_choice():
    ratios = []
    for seed in range(6):
        x = np.random.default_rng(seed).normal(size=(13, 1_080))
        table = {f"x{at}": column for at, column in enumerate(x[:12])} | {"y": np.sin(2 * x[0]) + x[1] + 0.7 * x[12]}
        report = fit(taken(table, slice(80)), DEFAULT, test=taken(table, slice(80, None))).report
        ratios.append(report.held_out.rows.rmse / report.test.rmse)
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("shape", ["an empty column", "a gap in every row", "500 features", "ten rows"])
def test_awkward_shapes_give_a_sound_model(shape):
    generator, rows = np.random.default_rng(0), 10 if shape == "ten rows" else 150
    x = generator.normal(size=(500 if shape == "500 features" else 4, rows))
    y = 3 * x[0] + 0.1 * generator.normal(size=rows)
    if shape == "an empty column":
        x[1] = np.nan
    if shape == "a gap in every row":
        x[1 + np.arange(rows) % 3, np.arange(rows)] = np.nan
    report = fit({f"x{at}": column for at, column in enumerate(x)} | {"y": y}, DEFAULT).report
    assert report.rows.used == rows
    assert report.held_out.rows.r2 > 0.8


def test_a_plain_table_gets_no_group_season_or_wild_row():
    for seed in range(8):
        generator = np.random.default_rng(seed)
        age, hour, shop = generator.integers(18, 60, 300), np.arange(300) % 24, generator.integers(0, 15, 300)
        y = np.sqrt(age) + np.sin(hour / 4) + 0.3 * generator.normal(size=300)
        table = {"row": np.arange(300), "age": age, "hour": hour, "shop": shop.astype(str), "y": y}
        report = fit(table | {"shop": [f"s{each}" for each in shop]}, DEFAULT).report
        assert (report.held_out.groups, report.held_out.future, report.wild_rows) == (None, None, None)


def test_a_missing_column_is_named_as_the_model_needs_it():
    model = fit(houses(40)[0], DEFAULT).model
    with pytest.raises(InputError, match="the model needs the column 'area'; the table has 'aera', 'age'"):
        model.predict({"aera": [1], "age": [1]})


def test_small_counts_get_the_poisson_family_and_a_mean_that_is_right_near_zero():
    generator = np.random.default_rng(0)
    x, grid = generator.random(500), np.linspace(0.1, 0.9, 9)
    table = {"x": x, "y": generator.poisson(np.exp(4 * x - 3)), "rating": (4 * x).round(), "z": x**2}
    fitted = fit(table, FitSpec(target=["y", "rating", "z"], features=["x"]))
    assert [each.family for each in fitted.report.targets.values()] == ["poisson", "gaussian", "gaussian"]
    assert fitted.model.predict({"x": grid}).predictions == pytest.approx(np.exp(4 * grid - 3), rel=0.4)
    again = fit(table, FitSpec(target="y", features=["x"], estimator=estimator_of(fitted.report.estimator)))
    assert again.model.predict(table).predictions == pytest.approx(fitted.model.predict(table).predictions, rel=1e-3)


def test_counts_that_are_a_difference_of_features_stay_gaussian():
    adults, children = np.random.default_rng(0).poisson([[0.7], [2]], (2, 200))
    noise = np.random.default_rng(1).random(200)
    fitted = fit({"size": adults + children, "children": children, "noise": noise, "y": adults}, DEFAULT)
    assert fitted.report.family == "gaussian"
    assert fitted.report.held_out.rows.rmse < 0.1


def _noisy_at_first(seed):
    generator = np.random.default_rng(seed)
    x = generator.uniform(0, 10, 300)
    return x, generator.normal(0, 0.05 + 3 * np.exp(-x / 2))


@pytest.mark.parametrize("seed", range(6))
def test_a_few_noisy_rows_do_not_roughen_the_curve(seed):
    x, noise = _noisy_at_first(seed)
    fitted = fit({"x": x, "y": noise}, DEFAULT)
    assert fitted.report.effective_df < 8
    assert np.abs(fitted.model.predict({"x": np.linspace(3, 10, 50)}).predictions).max() < 0.15


@pytest.mark.parametrize("kind", [NadarayaWatson, LocalPolynomial, KernelRidge])
def test_uneven_noise_finds_the_detail_among_quiet_rows_and_reports_plain_errors(kind):
    quiet, errors = np.linspace(6, 9.5, 50), []
    for seed in range(4):
        x, noise = _noisy_at_first(seed)
        table = {"x": x, "y": 0.3 * np.sin(3 * x) + noise}
        fits = [fit(table, replace(DEFAULT, estimator=kind(uneven_noise=on))) for on in (None, True)]
        errors.append([np.std(each.model.predict({"x": quiet}).predictions - 0.3 * np.sin(3 * quiet)) for each in fits])
        assert fits[1].report.held_out.rows.mse == pytest.approx(np.mean(noise**2), rel=0.25)
    plain, weighted = np.mean(errors, axis=0)
    assert weighted < min(0.06, plain / 2)
