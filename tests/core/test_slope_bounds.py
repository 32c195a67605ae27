"""The error of a difference, against its definition; and the slopes' bounds that come from it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernelwright.core.fitting import fit
from kernelwright.core.inference import pairs, posterior
from kernelwright.core.kernels.stationary import Matern12
from kernelwright.core.local.curve import LocalCurve
from kernelwright.core.local.pairs import correlations
from kernelwright.core.local.smoother import Queries
from kernelwright.core.spec import FitSpec, Interval, KernelLogistic, KernelRidge, Leaves, LocalPolynomial, Term
from tests.core.local import oracle as local
from tests.core.ridge import oracle as ridge
from tests.core.simulations import ESTIMATORS, slope_coverage


def paired(rows):
    x = ridge.queries(rows, 40).repeat(2, axis=0)
    x[1::2, 0] += 0.1
    return x


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("count", [150, 400], ids=["by features", "by kernel"])
def test_a_ridge_fits_difference_errs_by_its_variance_and_its_mean_squared_bias(intercept, count):
    rows, penalty = ridge.table(count, 3, weighted=True, levels=3), 0.01
    kernel, x, noise = ridge.kernel_of(rows, "matern12", 0.7), paired(rows), 0.04 + 0.02 * np.sin(rows.x[:, 0])
    band = posterior.posterior(rows, 1, Matern12.of(rows, np.full(3, 0.7)), penalty, intercept, None).band(noise)
    less = np.eye(len(x))[1::2] - np.eye(len(x))[::2]
    parts = less @ ridge.smoother(kernel, rows, x, penalty, intercept, y=np.eye(count))
    misses, everywhere = np.hstack([less, -parts]), np.vstack([x, rows.x])
    bias = np.vecdot(misses @ kernel(everywhere, everywhere), misses)
    own, apart = band(x, True)[1]
    assert_allclose(own, band(x)[1])
    assert_allclose(apart, (parts**2 @ noise + np.mean(rows.w * noise) / penalty * bias).repeat(2), rtol=1e-6)


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize(("kernel", "span"), [("gaussian", None), ("tricube", None), ("tricube", 0.4)])
@pytest.mark.parametrize(("count", "features", "tolerance"), [(200, 1, 1e-7), (200, 3, 1e-7), (4_000, 1, 0.1)])
def test_a_local_fits_noise_is_shared_as_its_weights_are(degree, kernel, span, count, features, tolerance):
    rows = ridge.table(count, features, weighted=True, levels=3 * (features > 1))
    rows = rows.take(np.argsort(rows.x[:, 0]))
    x, noise, widths = paired(rows)[80:100], 1 + rows.x[:, 0] ** 2, np.full(features, 1.5)
    settings = (kernel, degree, span, widths) if span else (kernel, degree, widths)
    parts = np.array([(local.span_parts if span else local.parts)(rows, row, *settings)[0] for row in x]) * noise**0.5
    expected = np.vecdot(parts[::2], parts[1::2]) / np.linalg.norm(parts, axis=1).reshape(-1, 2).prod(axis=1)
    found = correlations(LocalCurve(rows, kernel, degree, widths, span)._smoother, Queries(x.T, noise=noise))
    assert_allclose(1 - found, 1 - expected.repeat(2), rtol=tolerance)


def test_errors_follow_their_factors():
    generator = np.random.default_rng(0)
    parts, factors = generator.normal(size=(8, 5)), generator.normal(size=8)
    assert_allclose(pairs.scaled(pairs.norms(parts, True), factors, True), pairs.norms(parts * factors[:, None], True))


def test_a_lines_slope_has_the_textbook_interval():
    generator = np.random.default_rng(0)
    x = generator.random(2_000)
    y = 2 * x + generator.normal(size=2_000)
    (slope, _), covariance = np.polyfit(x, y, 1, cov=True)
    for estimator in LocalPolynomial(bandwidth=1e3), KernelRidge(kernel="linear", bandwidth=1, ridge=1e-6):
        answer = fit({"x": x, "y": y}, FitSpec(target="y", estimator=estimator)).model.predict(
            {"x": [0.2]}, Interval(level=0.9), slopes=True
        )
        margins = slope - answer.lower_slopes["x"], answer.upper_slopes["x"] - slope
        assert_allclose(margins, 1.645 * covariance[0, 0] ** 0.5, rtol=0.01)


@pytest.mark.parametrize("estimator", [None, *ESTIMATORS.values()], ids=["default", *ESTIMATORS])
def test_bounds_cover_the_true_slopes_and_are_no_wider_than_they_need_be(estimator):
    coverage, width = np.mean([slope_coverage(name, estimator, 3) for name in ("sine", "fan", "surface")], axis=0)
    assert 0.92 <= coverage <= 0.995
    assert width < 1.7


X = np.random.default_rng(0).random(1_200)
LEAVES = KernelRidge(terms=[Term(kernel="matern32")], max_rank=5, leaves=Leaves())
MEANS = {
    "logarithms": (
        lambda g, mean: mean * g.lognormal(-0.02, 0.2, len(X)),
        {"estimator": KernelRidge(terms=[Term(kernel="matern52")], log_shift=0, warp=0.5)},
    ),
    "leaves": (lambda g, mean: g.normal(mean), {"estimator": LEAVES}),
    "counts": (
        lambda g, mean: g.poisson(3 * mean),
        {"estimator": KernelRidge(bandwidth=0.5, ridge=1), "family": "poisson", "exposure": "e"},
    ),
}


@pytest.mark.parametrize("name", MEANS)
def test_bounds_are_in_the_targets_units(name):
    (draw, settings), at, held = MEANS[name], np.linspace(0.1, 0.9, 17), []
    for seed in range(2):
        table = {"x": X, "e": np.full(len(X), 3), "y": draw(np.random.default_rng(seed), np.exp(3 * X))}
        model = fit(table, FitSpec(target="y", features=["x"], **settings)).model
        answer = model.predict({"x": at, "e": np.full(17, 3)}, Interval(), slopes=True)
        truth = 3 * np.exp(3 * at) * (3 if name == "counts" else 1)
        held.append((answer.lower_slopes["x"] < truth) & (truth < answer.upper_slopes["x"]))
        assert np.median((answer.upper_slopes["x"] - answer.lower_slopes["x"]) / truth) < 1.5
    assert np.mean(held) > 0.85


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_bounds_the_slope_of_its_answer(classes):
    def shares(x):
        odds = np.exp(np.outer(4 * (x - 0.5), np.arange(classes)))
        return odds / odds.sum(axis=1, keepdims=True)

    spec, at = FitSpec(target="y", estimator=KernelLogistic(bandwidth=1, ridge=0.1)), np.array([0.2, 0.3, 0.7, 0.8])
    truth = ((shares(at + 1e-6) - shares(at)) / 1e-6)[range(4), 1 if classes == 2 else shares(at).argmax(axis=1)]
    bounds = []
    for seed in range(1, 16):
        y = (np.random.default_rng(seed).random((600, 1)) > shares(X[:600]).cumsum(axis=1)).sum(axis=1)
        answer = fit({"x": X[:600], "y": y.astype(str)}, spec).model.predict({"x": at}, Interval(), slopes=True)
        bounds.append([answer.lower_slopes["x"], answer.upper_slopes["x"]])
    lower, upper = np.moveaxis(bounds, 1, 0)
    assert np.mean((lower < truth) & (truth < upper)) > 0.85
    assert np.mean(np.sign(lower) == np.sign(upper)) > 0.9


@pytest.mark.parametrize("size", [0, 1e90])
def test_bounds_outlast_no_noise_and_huge_units(size):
    model = fit(
        {"x": X[:30], "y": size * X[30:60]}, FitSpec(target="y", estimator=LocalPolynomial(bandwidth=0.3))
    ).model
    answer = model.predict({"x": [0.5]}, Interval(), slopes=True)
    assert answer.lower_slopes["x"] <= answer.slopes["x"] <= answer.upper_slopes["x"] <= 10 * size
