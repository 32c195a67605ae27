"""Replicates, subjects and time."""

import numpy as np
import pytest
from scipy.signal import lfilter

from kernelwright.core.estimators import estimator_of
from kernelwright.core.fitting import fit
from kernelwright.core.spec import CrossValidation, FitSpec, Interval, KernelRidge, LocalPolynomial, NadarayaWatson

NEW = Interval(kind="prediction")
each_kind = pytest.mark.parametrize(
    "estimator",
    [None, NadarayaWatson(), LocalPolynomial(), KernelRidge()],
    ids=lambda kind: getattr(kind, "kind", None),
)
DESIGNS = {
    "even": (np.linspace(0, 10, 9), lambda x: 5 * np.sin(x / 2.5)),
    "four doses": (np.geomspace(0.1, 100, 4), lambda x: 10 / (1 + (x / 3) ** 1.2)),
    "seven doses": (np.geomspace(0.1, 100, 7), lambda x: 10 / (1 + (x / 3) ** 1.2)),
    "sampling times": (
        np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24, 48]),
        lambda x: 10 * (np.exp(-0.15 * x) - np.exp(-1.5 * x)),
    ),
}


def covered(answer, y):
    return np.mean((answer.lower <= y) & (y <= answer.upper))


@each_kind
@pytest.mark.parametrize("design", DESIGNS)
def test_the_curve_is_found_between_replicated_levels(estimator, design):
    levels, curve = DESIGNS[design]
    x, between = np.repeat(levels, 4), np.interp(np.linspace(0, len(levels) - 1, 60), np.arange(len(levels)), levels)
    for seed in range(3):
        table = {"x": x, "y": curve(x) + 0.3 * np.random.default_rng(seed).normal(size=len(x))}
        predicted = fit(table, FitSpec(target="y", estimator=estimator)).model.predict({"x": between}).predictions
        joined = np.interp(between, levels, curve(levels))
        assert np.std(predicted - curve(between)) < np.std(joined - curve(between)) + 0.45


@pytest.mark.parametrize(
    "spec", [{"features": ["x"]}, {}, {"group": "s"}, {"cv": CrossValidation(scheme="group", column="s")}]
)
def test_readings_of_one_sample_do_not_vouch_for_each_other(spec):
    reported, true, shares = [], [], []
    for seed in range(8):
        generator = np.random.default_rng(seed)
        x, sample = generator.uniform(0, 10, 230), np.repeat(np.arange(30), 5)
        y = np.sin(x / 1.5) + 0.3 * generator.normal(size=230)
        table = {"x": x[sample], "s": sample, "y": y[sample] + 0.03 * generator.normal(size=150)}
        fitted = fit(table, FitSpec(target="y", **spec))
        answer, held_out = fitted.model.predict({"x": x[30:], "s": np.arange(30, 230)}, NEW), fitted.report.held_out
        reported.append((held_out.groups or held_out.rows).mse)
        true.append(np.mean((answer.predictions - y[30:]) ** 2))
        shares.append(covered(answer, y[30:]))
    assert np.mean(true) < 0.15  # The samples' own noise is 0.09.
    assert np.mean(reported) == pytest.approx(np.mean(true), rel=0.4)
    assert np.mean(shares) > 0.9


def panel(seed, subjects, label):
    generator = np.random.default_rng(seed)
    subject, day = np.repeat(np.arange(subjects), 8), np.tile(np.arange(8.0) ** 1.3, subjects)
    y = np.sqrt(day) + generator.normal(size=subjects)[subject] + 0.2 * generator.normal(size=len(day))
    return {"subject": [label(1_000 * seed + each) for each in subject], "day": day, "y": y}


@pytest.mark.parametrize("label", [int, "s{}".format], ids=["integers", "text"])
@pytest.mark.parametrize("group", [None, "subject"])
def test_a_known_subject_has_its_offset_and_a_new_one_a_wider_interval(label, group):
    known, new = panel(0, 40, label), panel(1, 100, label)
    fitted = fit(known, FitSpec(target="y", group=group), test=new)
    held_out, answers = fitted.report.held_out, [fitted.model.predict(table, NEW) for table in (known, new)]
    assert held_out.groups.column == "subject"
    assert held_out.rows.rmse == pytest.approx(0.21, rel=0.2)
    assert held_out.groups.rmse == pytest.approx(fitted.report.test.rmse, rel=0.25)
    assert np.mean(answers[1].upper - answers[1].lower) > 3 * np.mean(answers[0].upper - answers[0].lower)
    assert covered(answers[1], new["y"]) > 0.88


def daily(seed, days=800):
    day = np.arange(days)
    truth = 20 + day / 100 + 3 * np.sin(2 * np.pi * day / 365.25) + 2 * (day % 7 >= 5)
    noise = lfilter([0.3], [1, -0.6], np.random.default_rng(seed).normal(size=days))
    return np.datetime64("2020-01-01") + day, truth, truth + noise


def test_a_trend_and_the_seasons_of_the_calendar_carry_on():
    dates, truth, y = daily(0, 1_160)
    kept = np.flatnonzero(np.random.default_rng(0).random(1_100) < 0.8)
    fitted = fit({"date": dates[kept], "y": y[kept]}, FitSpec(target="y"))
    answer, held_out = fitted.model.predict({"date": dates[1_100:]}, NEW), fitted.report.held_out
    assert np.abs(answer.predictions - truth[1_100:]).mean() < 0.4
    assert covered(answer, y[1_100:]) > 0.9
    assert (held_out.future.column, held_out.future.horizon) == ("date", pytest.approx(110, rel=0.15))
    assert held_out.future.rmse > held_out.rows.rmse


@pytest.mark.parametrize("time", [None, "t"])
def test_a_period_is_found_where_time_is_a_number(time):
    t = np.arange(260.0)
    truth = t / 50 + np.sin(2 * np.pi * t / 17) + 0.5 * np.cos(4 * np.pi * t / 17)
    table = {"t": t[:200], "y": truth[:200] + 0.2 * np.random.default_rng(0).normal(size=200)}
    model = fit(table, FitSpec(target="y", time=time)).model
    assert np.abs(model.predict({"t": t[200:]}).predictions - truth[200:]).mean() < 0.15


def test_the_intervals_of_a_random_walk_widen_with_the_horizon():
    shares, growths = [], []
    for seed in range(30):
        y, dates = np.random.default_rng(seed).normal(size=190).cumsum(), np.datetime64("2000-01") + np.arange(190)
        answer = fit({"date": dates[:150], "y": y[:150]}, FitSpec(target="y")).model.predict({"date": dates[150:]}, NEW)
        widths = answer.upper - answer.lower
        growths.append(widths[-1] / widths[0])
        shares.append(covered(answer, y[150:]))
    assert np.median(growths) > 3
    assert np.mean(shares) > 0.85  # The variances are taken as known, and 150 steps tell them only roughly.


def test_time_works_beside_a_group_and_a_feature():
    generator, (dates, truth, _) = np.random.default_rng(0), daily(0, 100)
    shop, day, price = np.repeat(np.arange(12), 100), np.tile(np.arange(100), 12), generator.normal(size=1_200)
    truth = truth[day] + 3 * generator.normal(size=12)[shop] - price
    table = {"date": dates[day], "shop": shop, "price": price, "y": truth + 0.2 * generator.normal(size=1_200)}
    past, future = ({name: column[rows] for name, column in table.items()} for rows in (day < 90, day >= 90))
    report = fit(past, FitSpec(target="y", group="shop"), test=future).report
    assert report.test.rmse < 0.4
    assert report.held_out.groups.rmse > 3 * report.held_out.future.rmse


def test_the_date_of_a_forward_scheme_stays_a_feature():
    dates, _, y = daily(0, 300)
    spec = FitSpec(target="y", cv=CrossValidation(scheme="forward", column="date"))
    report = fit({"date": dates, "junk": np.random.default_rng(1).normal(size=300), "y": y}, spec).report
    assert report.features == ["date", "junk"]
    assert report.held_out.rows.rmse < 0.4
    assert report.held_out.future.column == "date"


def test_a_result_sent_back_finds_the_same_subjects():
    known, new = panel(0, 30, int), panel(1, 5, int)
    first = fit(known, FitSpec(target="y"))
    again = fit(known, FitSpec(target="y", estimator=estimator_of(first.report.estimator)))
    assert again.model.predict(new).predictions == pytest.approx(first.model.predict(new).predictions, abs=1e-3)


def test_new_subjects_are_covered_among_many_small_groups():
    known, new = panel(0, 560, "s{}".format), panel(1, 300, "s{}".format)
    assert covered(fit(known, FitSpec(target="y", group="subject")).model.predict(new, NEW), new["y"]) > 0.9


def test_of_two_dates_the_time_is_the_one_that_explains_more():
    dates, _, y = daily(0, 150)
    born = np.datetime64("1950-01-01") + np.random.default_rng(0).integers(0, 20_000, 300)
    report = fit({"born": born, "sold": dates.repeat(2), "y": y.repeat(2)}, FitSpec(target="y")).report
    assert report.held_out.future.column == "sold"


def test_each_label_may_have_its_own_season():
    shop, day = np.repeat(np.arange(4), 98), np.tile(np.arange(98), 4)
    y = 50 + 10 * (day % 7 >= 5) * (-1) ** shop + np.random.default_rng(0).normal(size=392)
    table = {"date": np.datetime64("2024-01-01") + day, "shop": np.array([*"abcd"])[shop], "y": y}
    past, future = ({name: column[rows] for name, column in table.items()} for rows in (day < 84, day >= 84))
    assert fit(past, FitSpec(target="y"), test=future).report.test.rmse < 1.4


def test_a_dozen_years_carry_their_trend_on():
    years = np.arange(2010, 2022)
    table = {"year": years, "y": 5.0 * (years - 2020) + np.random.default_rng(0).normal(size=12)}
    assert fit(table, FitSpec(target="y")).model.predict({"year": [2026]}).predictions == pytest.approx(30, abs=4)


def test_rows_that_lack_a_found_date_are_kept_beside_a_found_group():
    table = panel(0, 30, int)
    table["day"] = np.where(
        np.arange(240) % 7, np.datetime64("2024-01-01") + np.arange(240) % 8, np.datetime64("NaT", "D")
    )
    report = fit(table, FitSpec(target="y")).report
    assert (report.held_out.groups.column, report.rows.used) == ("subject", 240)


def test_a_short_random_walk_is_forecast_with_honest_intervals():
    months, covered = (np.datetime64("2000-01") + np.arange(50)).astype("datetime64[D]"), []
    for seed in range(60):
        y = np.random.default_rng(seed).normal(size=50).cumsum() - 50
        model = fit({"month": months[:40], "y": y[:40]}, FitSpec(target="y")).model
        answer = model.predict({"month": months[40:]}, Interval(kind="prediction"))
        covered.append((answer.lower <= y[40:]) & (y[40:] <= answer.upper))
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("size", [90, 300])
@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_curve_on_an_even_grid_has_smooth_slopes_and_no_season(size, seed):
    x, grid = np.linspace(-2, 2, size), np.linspace(-1.8, 1.8, 200)
    fitted = fit({"x": x, "y": np.sin(2 * x) + np.random.default_rng(seed).normal(0, 0.1, size)}, FitSpec(target="y"))
    assert np.std(fitted.model.predict({"x": grid}, slopes=True).slopes["x"] - 2 * np.cos(2 * grid)) < 0.2
    assert not any(term.period for term in fitted.report.estimator.members[0].terms)
