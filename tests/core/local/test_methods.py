"""Every method against the textbook, whichever of them the planner would pick."""

from dataclasses import replace

import numpy as np
import pytest

from kernelwright.core.linalg.boxes import nearby_order
from kernelwright.core.local.block import tiled
from kernelwright.core.local.line import LineMoments
from kernelwright.core.local.methods import evaluate
from kernelwright.core.local.smoother import EXTRA, VALUE, Queries
from kernelwright.core.local.windows import Windows, among_nearest, reference
from tests.core.local import oracle
from tests.core.local.tables import SHAPES, smoother_of, table


def queries_near(rows, count, seed=1):
    rng = np.random.default_rng(seed)
    x = rows.x[rng.choice(len(rows), count)]
    x[count // 3 :] += rng.normal(0, 0.2, x.shape)[count // 3 :] * (np.array(rows.levels) == 0)
    return x[np.argsort(x[:, 0])]


def assert_close(found, expected, tolerance=1e-7):
    np.testing.assert_allclose(found, expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kernel", oracle.KERNELS)
@pytest.mark.parametrize(
    ("features", "categories", "degree"), [(1, 0, 0), (1, 0, 1), (1, 0, 3), (2, 0, 0), (2, 0, 2), (1, 1, 1)]
)
def test_each_method_equals_the_textbook(shape, kernel, degree, features, categories):
    rows = table(shape, 300, features, weighted=degree % 2, categories=categories)
    x, checked = queries_near(rows, 18), 0
    for bandwidth in 0.003, 0.1, 0.7, 30, 1e7:
        smoother, queries = smoother_of(rows, kernel, degree, bandwidth), Queries(x.T)
        expected, determined = oracle.predict(rows, x, kernel, degree, smoother.smoothing.bandwidth)
        defined = reference(smoother, queries, slice(None))[VALUE]
        assert_close(defined[determined] + smoother.design.offset, expected[determined])
        checked += determined.sum()
        fast = [tiled(smoother, queries)]
        if smoother.design.on_line:
            fast.append(LineMoments(smoother, queries).evaluate(queries))
        for answers, ill_conditioned in fast:
            assert_close(answers[VALUE, ~ill_conditioned], defined[~ill_conditioned])
            assert bandwidth != 0.7 or shape != "even" or not ill_conditioned.all()
    assert checked >= 18


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kernel", ["gaussian", "tricube", "uniform"])
@pytest.mark.parametrize(("features", "degree"), [(1, 0), (1, 3), (2, 0), (2, 2)])
def test_the_planned_answer_to_many_queries_equals_the_careful_one(shape, kernel, features, degree):
    rows = table(shape, 17_000 if features == 1 else 2_100, features, weighted=True)
    x = np.random.default_rng(2).permutation(queries_near(rows, 300))
    for bandwidth in 0.001, 0.1, 5:
        smoother = smoother_of(rows, kernel, degree, bandwidth)
        found, expected = evaluate(smoother, Queries(x.T)), reference(smoother, Queries(x[::30].T), slice(None))
        assert_close(found[VALUE, ::30], expected[VALUE], 1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kernel", ["gaussian", "tricube", "uniform"])
@pytest.mark.parametrize(("degree", "categories"), [(0, 0), (1, 0), (0, 1)])
def test_the_nearest_sites_give_the_whole_window_or_are_in_doubt(shape, kernel, degree, categories):
    rows, sure = table(shape, 400, 2, weighted=True, categories=categories), []
    far = rows.x[:2] + [[50], [-1e9]] * (np.array(rows.levels) == 0)
    for bandwidth in 1e-9, 0.02, 0.06, 0.3, 3:
        smoother = smoother_of(rows, kernel, degree, bandwidth)
        folded = replace(smoother, design=replace(smoother.design, labels=np.arange(400) % 3))
        own = np.arange(0, 400, 13)
        held = Queries(smoother.design.x[:, own], own)
        for each, queries in (
            (smoother, Queries(np.vstack([queries_near(rows, 30), far]).T)),
            (smoother, held),
            (folded, held),
        ):
            answers, ill_conditioned = among_nearest(each, queries, 100)
            with np.errstate(all="ignore"):
                whole = Windows(each, queries, slice(None))
                compared = ~ill_conditioned & ~whole.solution.ill_conditioned(
                    False
                )  # A nearly singular one varies with its order.
                assert_close(answers[:, compared], whole.evaluate()[:, compared])
            sure.append(np.mean(compared))
    assert max(sure) > 0.5
    assert min(sure) < 0.5


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("bandwidth", [0.01, 0.06, 0.4])
def test_skipping_far_sites_changes_no_held_out_answer(shape, kernel, bandwidth):
    rows = table(shape, 2_500, 3, weighted=True)
    smoother = smoother_of(rows.take(nearby_order(rows.x)), kernel, 0, bandwidth)
    queries = Queries(smoother.design.x, np.arange(2_500), "gradient")
    some = slice(None, None, 25)
    assert_close(evaluate(smoother, queries)[:, some], reference(smoother, queries.take(some), slice(None)), 1e-6)


@pytest.mark.parametrize("kernel", oracle.KERNELS[:-1])
@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize(("features", "categories"), [(1, 0), (2, 0), (2, 1)])
def test_slopes_gradients_and_variances_of_each_method(kernel, degree, features, categories):
    rows = table("even", 400, features, weighted=True, categories=categories)
    bandwidth = np.array([0.9, 1.3, 0.8])[: features + categories] * (0.4 if kernel == "gaussian" else 1.2)
    smoother, x, step = smoother_of(rows, kernel, degree, bandwidth), queries_near(rows, 30)[3:-3], 1e-6
    x[:, :features] = x[:, :features].clip(0.2, 3.8) + 1e-3

    def value(points, widths):
        return reference(smoother_of(rows, kernel, degree, widths), Queries(points.T), slice(None))[VALUE]

    moves, sorted_rows = step * np.eye(len(bandwidth)), smoother.design.rows
    noise = np.random.default_rng(3).uniform(1, 2, len(rows))
    expected = {
        "slopes": [(value(x + move, bandwidth) - value(x - move, bandwidth)) / 2 / step for move in moves[:features]],
        "gradient": [
            (value(x, bandwidth * (1 + move)) - value(x, bandwidth * (1 - move))) / 2 / step for move in moves
        ],
        "variance": [[oracle.parts(sorted_rows, query, kernel, degree, bandwidth)[0] ** 2 @ noise for query in x]],
    }
    for extra, wanted in expected.items():
        queries = Queries(x.T, extra=extra, noise=noise if extra == "variance" else None)
        assert_close(reference(smoother, queries, slice(None))[EXTRA][: len(wanted)], wanted, 1e-5)
        fast = [tiled(smoother, queries)]
        if smoother.design.on_line and extra != "gradient":
            fast.append(LineMoments(smoother, queries).evaluate(queries))
        for answers, ill_conditioned in fast:
            assert not ill_conditioned.all()
            assert_close(answers[EXTRA][: len(wanted), ~ill_conditioned], np.array(wanted)[:, ~ill_conditioned], 1e-5)
