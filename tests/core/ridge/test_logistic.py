from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from kernelwright.core.errors import InputError
from kernelwright.core.fitting import fit
from kernelwright.core.preparation import prepare
from kernelwright.core.runtime import Runtime, using
from kernelwright.core.spec import CrossValidation, Descent, FitSpec, Grid, Interval, KernelLogistic

KERNELS = {
    "gaussian": lambda u: np.exp(-(u**2).sum(axis=2) / 2),
    "matern12": lambda u: np.exp(-np.sqrt((u**2).sum(axis=2))),
    "laplacian": lambda u: np.exp(-np.abs(u).sum(axis=2)),
}


def table_of(size, seed=0, sharpness=3.0):
    generator = np.random.default_rng(seed)
    a, b = generator.normal(size=(2, size))
    chance = expit(sharpness * (np.sin(2 * a) + b / 2))
    y = (generator.random(size) < chance).astype(float)
    return {"a": a, "b": b, "y": y, "w": generator.integers(1, 4, size), "site": np.arange(size) % 4, "chance": chance}


def points(table):
    return np.column_stack([table["a"], table["b"]])


def gram(a, b, kernel="gaussian", bandwidth=0.8):
    return KERNELS[kernel]((a[:, None] - b) / bandwidth)


def textbook(k, y, w, ridge, intercept=True):
    """Damped Newton on the stationarity conditions, w·(p − y) + ridge·α = 0 and Σα = 0."""
    size, state = len(y), np.zeros(len(y) + 1)
    for _ in range(200):
        p = expit(k @ state[:-1] + state[-1])
        curvature = w * p * (1 - p)
        last = np.append(np.ones(size), 0) if intercept else np.eye(size + 1)[-1]
        jacobian = np.vstack([np.column_stack([curvature[:, None] * k + ridge * np.eye(size), curvature]), last])
        move = np.linalg.solve(jacobian, np.append(w * (p - y) + ridge * state[:-1], last @ state))
        change = np.abs(k @ move[:-1] + move[-1]).max()
        state -= move / max(change / 2, 1)
        if change < 1e-10:
            break
    return state[:-1], state[-1]


def stepwise(k, y, w, ridge, steps, step_size):
    alpha, intercept = np.zeros(len(y)), 0.0
    for count in range(steps + 1):
        for _ in range(30):
            p = expit(k @ alpha + intercept)
            intercept -= w @ (p - y) / (w @ (p * (1 - p)))
        if count < steps:
            alpha = alpha - step_size * w * (k @ (w * (p - y) + ridge * alpha))
    return alpha, intercept


def spec_of(cv=None, weights="w", **settings):
    return FitSpec(target="y", features=["a", "b"], weights=weights, estimator=KernelLogistic(**settings), cv=cv)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("size", "ridge", "intercept"), [(40, 1e-3, True), (260, 0.3, True), (260, 20.0, False)])
def test_equals_the_textbook(kernel, size, ridge, intercept):
    table, queries = table_of(size), table_of(30, seed=1)
    fitted = fit(table, spec_of(kernel=kernel, bandwidth=0.8, ridge=ridge, intercept=intercept))
    alpha, b = textbook(gram(points(table), points(table), kernel), table["y"], table["w"], ridge, intercept)
    expected = expit(gram(points(queries), points(table), kernel) @ alpha + b)
    assert fitted.model.predict(queries).predictions == pytest.approx(expected, abs=1e-6)
    assert fitted.report.solver.exact


@pytest.mark.parametrize("descent", [None, Descent(steps=Grid([3, 20]), step_size=1e-3)])
@pytest.mark.parametrize(
    "cv",
    [
        CrossValidation(scheme="loo"),
        CrossValidation(scheme="kfold", folds=3, repeats=2),
        CrossValidation(scheme="blocked", folds=3),
        CrossValidation(scheme="group", column="site"),
        CrossValidation(scheme="forward", folds=2),
        CrossValidation(scheme="holdout"),
    ],
    ids=lambda cv: cv.scheme,
)
def test_cross_validation_equals_refits(cv, descent):
    table, holdout = table_of(30), table_of(12, seed=2) if cv.scheme == "holdout" else None
    spec = spec_of(cv, bandwidth=0.8, ridge_per_row=Grid([0.1, 1e-3]), descent=descent)
    folds = prepare(table, spec, None, holdout).task.folds
    rows, report = folds.rows, fit(table, spec, holdout=holdout).cv
    k = gram(rows.x, rows.x)
    for candidate in report.candidates:
        total = weight = 0
        for split in folds.splits():
            train, held, run = folds.train(split), split.held, candidate.settings.descent
            problem = (
                k[np.ix_(train, train)],
                rows.y[train],
                rows.w[train],
                candidate.settings.ridge_per_row * len(train),
            )
            alpha, b = stepwise(*problem, run.steps, run.step_size) if run else textbook(*problem)
            total += rows.w[held] @ np.logaddexp(0, (1 - 2 * rows.y[held]) * (k[np.ix_(held, train)] @ alpha + b))
            weight += rows.w[held].sum()
        assert candidate.error == pytest.approx(total / weight, rel=1e-6)
    assert report.summary.log_loss == min(candidate.error for candidate in report.candidates)


def test_descent_equals_its_steps_and_lowers_the_loss():
    table = table_of(50)
    fitted = fit(table, spec_of(bandwidth=0.8, ridge=0.1, descent=Descent(steps=40)))
    k = gram(points(table), points(table))
    copies = np.repeat(points(table), table["w"], axis=0)
    whole = gram(copies, copies)
    largest = 2 / np.linalg.eigvalsh(whole @ whole / 4 + 0.1 * whole)[-1]
    assert fitted.report.estimator.descent.step_size == pytest.approx(largest / 2)
    alpha, b = stepwise(k, table["y"], table["w"], 0.1, 40, largest / 2)
    assert fitted.model.predict(table).predictions == pytest.approx(expit(k @ alpha + b), abs=1e-7)
    losses = [entry.loss for entry in fitted.report.loss_by_step]
    assert len(losses) == 40
    assert (np.diff(losses) < 0).all()
    with pytest.raises(InputError, match=f"largest stable one is {str(largest)[:5]}"):
        fit(table, spec_of(bandwidth=0.8, ridge=0.1, descent=Descent(steps=40, step_size=1.01 * largest)))


@pytest.mark.parametrize(
    "kernel", ["gaussian", "matern12", "matern32", "matern52", "laplacian", "linear", "polynomial"]
)
@pytest.mark.parametrize("descent", [None, Descent(steps=15)])
def test_weights_are_repeated_rows_and_slopes_are_differences(kernel, descent):
    table, queries = table_of(40), table_of(10, seed=1)
    spec = spec_of(kernel=kernel, bandwidth=1.5, ridge=0.5, descent=descent)
    model = fit(table, spec).model
    repeated = fit({name: np.repeat(column, table["w"]) for name, column in table.items()}, replace(spec, weights=None))
    answer = model.predict(queries, slopes=True)
    assert answer.predictions == pytest.approx(repeated.model.predict(queries).predictions, abs=1e-6)
    up, down = (model.predict(queries | {"a": queries["a"] + shift}).predictions for shift in (1e-5, -1e-5))
    assert answer.slopes["a"] == pytest.approx((up - down) / 2e-5, abs=1e-5)


def test_auto_finds_the_chances_in_any_units():
    table, test = table_of(300), table_of(500, seed=1)
    fitted = fit(table, spec_of(weights=None), test=test)
    predicted = fitted.model.predict(test).predictions
    assert np.abs(predicted - test["chance"]).mean() < 0.08
    assert fitted.report.cv.auc == pytest.approx(fitted.report.test.auc, abs=0.05)
    assert fitted.report.cv.accuracy == pytest.approx(fitted.report.test.accuracy, abs=0.06)
    moved = [each | {"a": 1e9 + 1e4 * each["a"], "b": each["b"] / 1e6} for each in (table, test)]
    assert fit(moved[0], spec_of(weights=None)).model.predict(moved[1]).predictions == pytest.approx(
        predicted, abs=1e-3
    )


@pytest.mark.parametrize(
    "settings", [{}, {"bandwidth": 1.0, "ridge": 1e-8}, {"kernel": "linear"}, {"descent": Descent()}]
)
def test_separable_classes_converge(settings):
    table = table_of(40)
    table["a"] += np.sign(table["a"])
    table["y"] = table["a"] > 0
    assert fit(table, spec_of(**settings), test=table).report.test.accuracy == 1


@pytest.mark.parametrize("y", [[0, 1], [0, 0, 0, 0, 0, 1]])
def test_a_class_of_one_row_still_fits(y):
    table = {"a": np.arange(len(y)), "b": np.ones(len(y)), "y": y}
    predicted = fit(table, spec_of(weights=None)).model.predict(table).predictions
    assert predicted.mean() == pytest.approx(np.mean(y))


def test_a_capped_rank_is_close_and_says_it_is_not_exact():
    table, spec = table_of(1_500), {"bandwidth": 0.8, "ridge": 1.0}
    exact = fit(table, spec_of(**spec)).model.predict(table).predictions
    with using(Runtime(memory=1_500 * 8 * 150)):
        squeezed = fit(table, spec_of(**spec))
    for fitted in squeezed, fit(table, spec_of(**spec, max_rank=90)):
        assert not fitted.report.solver.exact
        assert np.abs(fitted.model.predict(table).predictions - exact).mean() < 0.005


def test_what_a_classifier_cannot_do_is_refused():
    table = table_of(20)
    with pytest.raises(InputError, match="needs a ridge"):
        fit(table, spec_of(ridge=0))
    with pytest.raises(InputError, match="no quantiles or prediction intervals"):
        fit(table, spec_of(bandwidth=1, ridge=1)).model.predict(table, Interval(kind="prediction"))


@pytest.mark.parametrize("estimator", [None, KernelLogistic()])
def test_a_class_of_one_row_is_not_memorised(estimator):
    table = {"a": np.random.default_rng(0).normal(size=100), "y": np.arange(100) == 0}
    fitted = fit(table, FitSpec(target="y", estimator=estimator))
    assert fitted.model.predict(table).predictions.max() < 0.03
    assert [notice.code for notice in fitted.report.notices] == ["class_not_validated"]


@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_problem_converges_with_next_to_no_ridge(seed):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=500)
    y = np.sin(x) + 0.5 * generator.normal(size=500) > 0
    fitted = fit({"x": x, "y": y}, FitSpec(target="y", estimator=KernelLogistic(bandwidth=2, ridge=1e-12)))
    assert fitted.model.predict({"x": x}).predictions.mean() == pytest.approx(y.mean(), abs=1e-4)


@pytest.mark.parametrize("cv", [None, CrossValidation()])
def test_an_overflowing_kernel_is_refused(cv):
    with pytest.raises(InputError, match="overflows"):
        fit(table_of(20), spec_of(cv, kernel="polynomial", degree=10, bandwidth=1e-30, ridge=1))


def test_accuracy_and_auc_count_a_row_as_often_as_its_weight():
    table, cv = table_of(60), CrossValidation(scheme="group", column="site")
    repeated = {name: np.repeat(column, table["w"]) for name, column in table.items()}
    weighted, copied, plain = (
        fit(rows, spec_of(cv, weights, bandwidth=1, ridge=1)).report.cv
        for rows, weights in [(table, "w"), (repeated, None), (table, None)]
    )
    assert (weighted.accuracy, weighted.auc) == pytest.approx((copied.accuracy, copied.auc))
    assert weighted.auc != pytest.approx(plain.auc)
