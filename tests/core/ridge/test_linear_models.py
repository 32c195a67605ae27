"""With the linear kernel, the families are scikit-learn's linear models. With others, many classes match an oracle.

The values are scikit-learn 1.9.1's, at tol=1e-12: `PoissonRegressor` and `GammaRegressor` with alpha = ridge / Σw, and
`LogisticRegression` with C = 1 / ridge.
"""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from kernelwright.core import FitSpec, KernelLogistic, KernelRidge, fit, pack, unpack
from tests.core.ridge.oracle import KERNELS, PERIOD, kernel_of, queries, table

RIDGE, QUERIES = 0.7, np.array([[0, 0], [1.5, -0.5], [-3, 2]])
MEANS = {"poisson": [0.8652674858, 2.4724025536, 0.0448922892], "gamma": [1.2756400761, 3.6641877901, 0.0665001611]}
PROBABILITIES = [
    [0.0734065773, 0.360712479, 0.3214003978, 0.2444805459],
    [0.0026884566, 0.1575811626, 0.218637574, 0.6210928068],
    [0.9955296945, 0.0036766411, 0.0007791607, 1.45037e-05],
]


def columns():
    steps = np.arange(40.0)
    a, b = 2 * np.sin(steps), np.cos(0.37 * steps**2)
    signal = a / 2 - b + np.sin(1.3 * steps**2)
    return {
        "a": a,
        "b": b,
        "w": 1 + steps % 3,
        "poisson": np.floor(np.exp(signal)),
        "gamma": np.exp(signal),
        "classes": np.digitize(signal, [-0.8, 0, 0.8]),
    }


def fitted(data, estimator, **fields):
    return unpack(*pack(fit(data, FitSpec(features=["a", "b"], weights="w", estimator=estimator, **fields)).model))


@pytest.mark.parametrize("family", MEANS)
def test_a_family_equals_scikit_learns(family):
    model = fitted(columns(), KernelRidge(kernel="linear", bandwidth=1, ridge=RIDGE), target=family, family=family)
    assert model.predict_matrix(QUERIES).predictions == pytest.approx(MEANS[family], rel=1e-6)


def test_many_classes_equal_scikit_learns():
    model = fitted(columns(), KernelLogistic(kernel="linear", bandwidth=1, ridge=RIDGE), target="classes")
    found = np.column_stack([*model.predict_matrix(QUERIES).probabilities.values()])
    assert found == pytest.approx(np.array(PROBABILITIES), abs=1e-6)


@pytest.mark.parametrize("name", KERNELS)
def test_many_classes_equal_a_general_optimisers_softmax(name):
    rows = table(24, 2, weighted=True)
    y, kernel, x = np.argsort(np.argsort(rows.y)) // 8, kernel_of(rows, name, 1.5), queries(rows)[-20:]
    values, vectors = np.linalg.eigh(kernel(rows.x, rows.x))
    basis = vectors[:, values > 1e-11] / np.sqrt(values[values > 1e-11])
    features = kernel(rows.x, rows.x) @ basis

    def objective(flat):
        theta = flat.reshape(-1, 3)
        f = features @ theta[1:] + theta[0]
        return rows.w @ (np.log(np.exp(f).sum(axis=1)) - f[np.arange(24), y]) + RIDGE / 2 * np.sum(theta[1:] ** 2)

    theta = minimize(objective, np.zeros(3 + 3 * basis.shape[1]), jac="cs", tol=1e-10).x.reshape(-1, 3)
    estimator = KernelLogistic(kernel=name, period=PERIOD if name == "periodic" else None, bandwidth=1.5, ridge=RIDGE)
    model = fitted({"a": rows.x[:, 0], "b": rows.x[:, 1], "w": rows.w, "y": y}, estimator, target="y")
    found = np.column_stack([*model.predict_matrix(x).probabilities.values()])
    assert found == pytest.approx(softmax(kernel(x, rows.x) @ basis @ theta[1:] + theta[0], axis=1), abs=1e-6)
