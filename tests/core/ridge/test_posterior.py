"""Both ways to a ridge fit's error, against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernelwright.core.inference import posterior
from kernelwright.core.kernels.stationary import Matern12
from tests.core.ridge import oracle
from tests.core.ridge.oracle import SHAPES, kernel_of, queries, table


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("uneven", [True, False])
@pytest.mark.parametrize(("count", "way"), [(399, "_ByFeatures"), (400, "_ByKernel")])
def test_the_error_is_the_variance_and_the_mean_squared_bias(shape, intercept, uneven, count, way):
    rows, ridge = table(count, 3, shape, weighted=uneven, levels=3), 0.01
    kernel, x = kernel_of(rows, "matern12", 0.7), queries(rows)
    noise = 0.04 * (1 + uneven * np.sin(rows.x[:, 0]) / 2)
    found = posterior.posterior(rows, 1, Matern12.of(rows, np.full(3, 0.7)), ridge, intercept, None)
    assert type(found).__name__ == way

    hat, parts = (oracle.smoother(kernel, rows, at, ridge, intercept, y=np.eye(count)) for at in (rows.x, x))
    assert_allclose(found.residuals, rows.y - hat @ rows.y, atol=1e-8)
    assert_allclose(found.residual_df, 1 - hat.diagonal(), atol=1e-8)
    bias = 1 - 2 * np.vecdot(parts, kernel(x, rows.x)) + np.vecdot(parts @ kernel(rows.x, rows.x), parts)
    means, errors = found.band(noise)(x)
    assert_allclose(means, parts @ rows.y, atol=1e-8)
    assert_allclose(errors, parts**2 @ noise + np.mean(rows.w * noise) / ridge * bias, rtol=1e-7)
