"""Sums of kernels, their likelihood and their leaves, against the definitions."""

from dataclasses import replace

import numpy as np
import pytest

from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import InputError
from kernelwright.core.fitting import fit
from kernelwright.core.linalg.tiles import kernel_matrix
from kernelwright.core.spec import CrossValidation, FitSpec, KernelRidge, Leaves, Term
from kernelwright.core.terms import likelihood
from kernelwright.core.terms.exact import ExactFit
from kernelwright.core.terms.tuning import prior_of

NAMES = ["a", "b", "site"]
EVERY_TERM = [
    Term(kernel="matern32"),
    Term(kernel="laplacian", features=["a", "site"]),
    Term(kernel="linear", features=["a", "b"]),
    Term(kernel="polynomial", features=["a", "b"], degree=3),
    Term(kernel="additive"),
    Term(kernel="group", features=["site"]),
    Term(kernel="brownian", features=["b"]),
    Term(kernel="periodic", features=["a"], period=1.3),
    Term(kernel="seasonal", features=["a"], period=1.3),
]


def rows_of(size=60, weighted=True, seed=0):
    generator = np.random.default_rng(seed)
    x = np.column_stack([generator.uniform(0, 5, (size, 2)), generator.integers(0, 4, size)])
    y = np.sin(x[:, 0]) + 0.3 * x[:, 1] + x[:, 2] % 2 + 0.2 * generator.normal(size=size)
    return Rows(x, y, generator.integers(1, 4, size).astype(float) if weighted else None, (0, 0, 4))


def table_of(rows):
    return {"a": rows.x[:, 0], "b": rows.x[:, 1], "site": np.array([*"pqrs"])[rows.x[:, 2].astype(int)], "y": rows.y}


def gram(kernel, left, right):
    return kernel_matrix(kernel, kernel.points(left), kernel.points(right))


def solved(matrix, noise, y, across):
    """Kernel ridge with an unpenalised intercept."""
    system = np.block([[matrix + np.diag(noise), np.ones((len(y), 1))], [np.ones(len(y)), 0]])
    solution = np.linalg.solve(system, np.append(y, 0))
    return across @ solution[:-1] + solution[-1]


def test_a_sum_with_fixed_settings_is_the_textbook_formula():
    rows, queries = rows_of(), rows_of(seed=1)
    terms = [
        Term(kernel="gaussian", features=["a", "b"], bandwidth=[1, 2], variance=2),
        Term(kernel="periodic", features=["a"], bandwidth=0.4, period=1.3, variance=0.5),
        Term(kernel="brownian", features=["b"], bandwidth=2, variance=0.3),
        Term(kernel="group", features=["site"], bandwidth=1, variance=0.7),
    ]

    def kernel(left, right):
        a, b, site = (left[:, None] - right).transpose(2, 0, 1)
        walked = np.minimum(left[:, 1, None], right[:, 1]) - rows.x[:, 1].min()
        repeats = np.exp(-((1.3 / np.pi * np.sin(np.pi * a / 1.3) / 0.4) ** 2) / 2)
        return 2 * np.exp(-(a**2 + b**2 / 4) / 2) + 0.5 * repeats + 0.15 * walked.clip(min=0) + 0.7 * (site == 0)

    spec = FitSpec(target="y", weights="w", estimator=KernelRidge(terms=terms, ridge=0.05))
    predicted = fit(table_of(rows) | {"w": rows.w}, spec).model.predict(table_of(queries)).predictions
    assert predicted == pytest.approx(solved(kernel(rows.x, rows.x), 0.05 / rows.w, rows.y, kernel(queries.x, rows.x)))


@pytest.mark.parametrize("term", EVERY_TERM, ids=lambda term: term.kernel)
def test_the_likelihood_and_its_gradient_are_those_of_the_definition(term):
    rows = rows_of()
    prior, _ = prior_of([Term(kernel="gaussian"), term], rows, NAMES, None, None)

    def deviance(logs):
        trial = prior.at(logs)
        matrix = gram(trial.kernel, rows.x, rows.x) + np.diag(trial.shared + trial.ridge / rows.w)
        inverse = np.linalg.inv(matrix)
        precision = inverse - np.outer(inverse.sum(axis=1), inverse.sum(axis=1)) / inverse.sum()
        return np.linalg.slogdet(matrix)[1] + np.log(inverse.sum()) + rows.y @ precision @ rows.y

    logs = prior.logs + 0.3 * np.random.default_rng(0).normal(size=len(prior.logs))
    sums = likelihood._block(prior, prior.at(logs), (rows, prior.kernel.points(rows.x)))
    differences = [(deviance(logs + move) - deviance(logs - move)) / 2e-5 for move in 1e-5 * np.eye(len(logs))]
    assert sums.log_determinant + sums.squares == pytest.approx(deviance(logs), abs=0.01)
    assert sums.traces - sums.fits == pytest.approx(differences, abs=0.02)


def test_the_likelihood_finds_the_noise_and_switches_off_an_idle_term():
    terms = [Term(kernel="matern52", features=["a", "b"]), *EVERY_TERM[5:6], EVERY_TERM[7]]
    spec = FitSpec(target="y", estimator=KernelRidge(terms=terms))
    settings = fit(table_of(rows_of(400)), spec).report.estimator
    assert settings.ridge == pytest.approx(0.2**2, rel=0.2)
    assert settings.terms[2].variance < 0.05 * settings.terms[0].variance


@pytest.mark.parametrize("ridge", [1e-6, 0.3], ids=["double", "single"])
def test_held_out_predictions_are_those_of_refits(ridge):
    rows = rows_of()
    kernel = prior_of(EVERY_TERM, rows, NAMES, ridge)[0].kernel
    kernel = replace(kernel, variances=kernel.variances / kernel.variances[0])
    exact, matrix = ExactFit(rows, kernel, ridge), gram(kernel, rows.x, rows.x)

    def refitted(held):
        kept = np.setdiff1d(np.arange(len(rows)), held)
        return solved(matrix[np.ix_(kept, kept)], ridge / rows.w[kept], rows.y[kept], matrix[np.ix_(held, kept)])

    assert exact.leave_one_out == pytest.approx([refitted([row])[0] for row in range(len(rows))], abs=1e-4)
    assert exact.held_out(fold := np.arange(0, 60, 4)) == pytest.approx(refitted(fold), abs=1e-4)


@pytest.mark.parametrize("scheme", ["blocked", "forward"])
def test_a_scheme_scores_the_sum_as_refits_do(scheme):
    table = table_of(rows_of(60))
    estimator = KernelRidge(terms=[Term(kernel="matern32", features=["a", "b"], bandwidth=2, variance=1)], ridge=0.1)
    spec, starts = FitSpec(target="y", estimator=estimator), range(15 * (scheme == "forward"), 60, 15)
    errors = []
    for start in starts:
        kept = np.r_[0:start] if scheme == "forward" else np.r_[0:start, start + 15 : 60]
        model = fit({name: column[kept] for name, column in table.items()}, spec).model
        errors.append(model.score({name: column[start : start + 15] for name, column in table.items()}).mse)
    cv = CrossValidation(scheme=scheme, folds=len(starts))
    assert fit(table, replace(spec, cv=cv)).report.cv.mse == pytest.approx(np.mean(errors), rel=1e-4)


def test_slopes_are_the_derivatives_of_every_term():
    model = fit(table_of(rows_of()), FitSpec(target="y", estimator=KernelRidge(terms=EVERY_TERM, warp=0.5))).model
    queries = table_of(rows_of(20, seed=1))
    for name, slopes in model.predict(queries, slopes=True).slopes.items():
        low, high = (model.predict(queries | {name: queries[name] + move}).predictions for move in (-1e-6, 1e-6))
        assert slopes == pytest.approx((high - low) / 2e-6, abs=2e-3)


def test_leaves_find_fine_detail_and_are_smooth_across_their_borders():
    generator = np.random.default_rng(0)
    a, b = generator.random((2, 3_000))
    table = {"a": a, "b": b, "y": np.sin(25 * a) * np.cos(25 * b) + 0.1 * generator.normal(size=3_000)}
    fine = Leaves(terms=[Term(kernel="matern52")])
    estimator = KernelRidge(terms=[Term(kernel="matern52")], max_rank=20, leaves=fine)
    fitted, line = fit(table, FitSpec(target="y", estimator=estimator)), np.linspace(0.05, 0.95, 4_000)
    errors = fitted.model.predict({"a": line, "b": line[::-1]}).predictions - np.sin(25 * line) * np.cos(
        25 * line[::-1]
    )
    assert (fitted.report.solver.method, fitted.report.solver.exact) == ("leaves", False)
    assert errors.std() < 0.06
    assert np.abs(np.diff(errors, 2)).max() < 1e-4


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (Term(kernel="linear", features=["c"]), "'c' is not among"),
        (Term(kernel="linear", features=["a", "a"]), "twice"),
        (Term(kernel="periodic", features=["a"]), "needs a period"),
    ],
)
def test_bad_terms_are_refused_by_name(term, message):
    with pytest.raises(InputError, match=message):
        fit(table_of(rows_of()), FitSpec(target="y", estimator=KernelRidge(terms=[term])))
