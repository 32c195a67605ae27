import numpy as np
import pytest
from scipy.optimize import minimize

from kernelwright.core.selection.descent import descend

LOW, HIGH = np.full(4, -4.0), np.full(4, 5.0)


def visited(wanted, start, chance=0.0):
    """Of a sum of squares that is least where 1 / bandwidth² is `wanted`, or 0 if that is negative."""
    mixing, seen = np.eye(4) + 0.2, {}

    def objective(point):
        jacobian, residuals = mixing * -2 * np.exp(-2 * point), mixing @ (np.exp(-2 * point) - wanted)
        error = 1 + residuals @ residuals
        seen[tuple(point)] = np.log(error)
        return np.log(error), 2 * residuals @ jacobian / error, 2 * jacobian.T @ jacobian / error

    descend(objective, start, LOW, HIGH, 25, 1e-9, chance)
    best = min(seen, key=seen.get)
    return np.array(best), seen[best], objective


@pytest.mark.parametrize("start", [np.zeros(4), HIGH, np.array([-1.5, 5, 0, -1])])
def test_a_descent_drops_and_takes_up_features_from_any_start(start):
    point, value, objective = visited(np.array([4, 0.5, -0.5, 1]), start)
    expected = minimize(lambda each: objective(each)[:2], np.zeros(4), jac=True, bounds=np.c_[LOW, HIGH], tol=1e-14)
    assert value <= expected.fun + 1e-7
    assert point[2] == HIGH[2]


def test_a_gain_within_chance_leaves_a_feature_idle():
    wanted, start = np.array([4, 1, 1, 0.03]), np.array([np.log(0.5), 0, 0, 5])
    assert visited(wanted, start)[0][3] < 2
    assert visited(wanted, start, chance=0.01)[0][3] == HIGH[3]
