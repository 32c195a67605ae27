import numpy as np
import pytest

from kernelwright.core.kernels.stationary import Gaussian
from kernelwright.core.linalg.distances import squared_distances
from kernelwright.core.linalg.tiles import kernel_matrix, kernel_sums

SHAPES = {
    "plain": lambda rng, size: rng.normal(size=size),
    "wide": lambda rng, size: rng.uniform(0, 80, size=size) + 1e6,
    "heavy": lambda rng, size: rng.standard_cauchy(size=size) ** 3,
    "tied": lambda rng, size: rng.integers(0, 3, size=size) * 0.7,
    "clustered": lambda rng, size: rng.normal(size=size) + 1e5 * rng.integers(0, 3, size=(size[0], 1)),
}


def naive_squares(queries, sources):
    return ((queries[:, None] - sources) ** 2).sum(axis=2)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("queries", "sources", "features"), [(1, 40, 2), (3, 30_000, 1), (300, 700, 5), (1001, 1100, 2)]
)
def test_sums_and_matrices_equal_the_formula(shape, queries, sources, features):
    rng = np.random.default_rng(0)
    a, b = (SHAPES[shape](rng, (count, features)) for count in (queries, sources))
    values = rng.normal(size=(sources, 3))
    expected = np.exp(-naive_squares(a, b) / 2)
    kernel = Gaussian(bandwidth=np.ones(a.shape[1]), levels=(0,) * a.shape[1], origin=np.zeros(a.shape[1]))
    np.testing.assert_allclose(kernel_matrix(kernel, a, b), expected, atol=1e-11, rtol=0)
    np.testing.assert_allclose(kernel_sums(kernel, a, b, values), expected @ values, atol=1e-10)
    np.testing.assert_allclose(kernel_sums(kernel, a, b, values[:, 0]), expected @ values[:, 0], atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_squared_distances_keep_their_digits_between_near_points(shape):
    rng = np.random.default_rng(1)
    a = SHAPES[shape](rng, (200, 4))
    b = np.concatenate([a, a + 1e-7 * rng.normal(size=a.shape)])
    found = np.empty((200, 400))
    squared_distances(a, b)(slice(None), slice(None), found)
    np.testing.assert_allclose(found, naive_squares(a, b), rtol=1e-10, atol=0)
