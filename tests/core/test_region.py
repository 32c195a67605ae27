"""`far_from_data` marks the empty regions, and spares ordinary rows."""

import numpy as np
import pytest

from kernelwright.core.data.region import Region
from kernelwright.core.fitting import fit
from kernelwright.core.packing import pack, unpack
from kernelwright.core.spec import FitSpec, KernelLogistic, KernelRidge, LocalPolynomial, NadarayaWatson

DESIGNS = {
    "even": lambda generator, shape: generator.random(shape),
    "skewed": lambda generator, shape: generator.lognormal(size=shape),
    "correlated": lambda generator, shape: generator.normal(size=(shape[0], 1)) + 0.2 * generator.normal(size=shape),
    "rare ones": lambda generator, shape: 1.0 * (generator.random(shape) < 0.1),
}


def model_of(table, estimator=None, **settings):
    y = np.random.default_rng(0).normal(size=len(next(iter(table.values()))))
    table = table | {"y": y > 0 if isinstance(estimator, KernelLogistic) else y}
    return fit(table, FitSpec(target="y", estimator=estimator or NadarayaWatson(bandwidth=1), **settings)).model


def far(model, **table):
    return list(model.predict(table).flags.get("far_from_data", []))


def test_the_search_in_stages_finds_what_all_the_distances_show():
    generator = np.random.default_rng(0)
    x, queries = (np.column_stack([generator.normal(size=(n, 2)), generator.integers(0, 3, n)]) for n in (900, 13_000))
    x[:, 1] = 0.2 * x[:, 1] + np.abs(x[:, 0])
    region = Region.of(x, (0, 0, 3), [0, 1, 2])
    nearest = [
        np.min(np.sum(((x - row)[:, :2] @ region.axes) ** 2, axis=1) + region.mismatch * (x[:, 2] != row[2]))
        for row in queries
    ]
    assert np.array_equal(found := region.far(queries), np.array(nearest) > 1)
    assert 0.01 < found.mean() < 0.9


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
@pytest.mark.parametrize(("rows", "features"), [(30, 2), (30, 60), (300, 1), (300, 8), (3_000, 2), (1_000, 40)])
def test_ordinary_rows_are_seldom_far(design, rows, features):
    generator, shares = np.random.default_rng(0), []
    for _ in range(max(600 // rows, 2)):
        model = model_of({f"x{at}": each for at, each in enumerate(design(generator, (rows, features)).T)})
        shares.append(len(model.predict_matrix(design(generator, (500, features))).flags.get("far_from_data", ())))
    assert np.mean(shares) / 500 < 0.01


@pytest.mark.parametrize("estimator", [LocalPolynomial(), KernelRidge(), KernelLogistic()], ids=lambda each: each.kind)
def test_a_gap_is_far_in_any_units_and_beyond_the_range_is_not(estimator):
    t = np.r_[0:100, 160:260]
    model = model_of({"t": 1e9 + t / 1e3}, estimator)
    assert far(model, t=1e9 + np.array([50.5, 101, 115, 130, 400, np.nan]) / 1e3) == [2, 3]


def test_the_way_to_an_outlier_is_far():
    model = model_of({"x": np.append(np.random.default_rng(0).random(60), 40)})
    assert far(model, x=[0.5, 3, 20, 40]) == [1, 2]


def test_a_row_that_breaks_a_correlation_is_far_among_many_features():
    x = np.random.default_rng(0).normal(size=(6, 1_500))
    x[1] = x[0] + 0.05 * x[1]
    model = model_of({f"x{at}": each for at, each in enumerate(x)})
    assert list(model.predict_matrix(np.array([[1.0, 1, 0, 0, 0, 0], [1, -1, 0, 0, 0, 0]])).flags["far_from_data"]) == [
        1
    ]


def test_a_label_has_a_region_of_its_own_but_a_subject_has_not():
    table = {"x": np.linspace(0, 1, 200), "site": np.repeat(["a", "b"], 100)}
    asked = {"x": [0.1, 0.9, 0.9, 0.9], "site": ["a", "a", "b", "new"]}
    assert far(model_of(table), **asked) == [1]
    assert far(model_of(table, group="site", cv=None), **asked) == []


def test_the_levels_of_a_design_reach_each_other():
    model = model_of({"dose": np.repeat([0, 10, 20], 100), "x": np.tile(np.linspace(0, 1, 100), 3)})
    assert far(model, dose=[5, 14], x=[0.5, 0.2]) == []


def test_a_stored_model_remembers_rows_that_its_sample_lacks():
    x = np.random.default_rng(0).random(60_000)
    x[:4] = 3, 5, 7, 9
    model = unpack(*pack(model_of({"x": x})))
    assert model.training.x.max() < 9
    assert far(model, x=[3, 4, 5, 6, 7, 9]) == [1, 3]


def test_one_row_at_a_time_gets_the_same_flags():
    generator = np.random.default_rng(0)
    region, queries = Region.of(generator.normal(size=(200, 3)), (0, 0, 0), [0, 2]), 2 * generator.normal(size=(300, 3))
    assert [region.far(row[None])[0] for row in queries] == (found := region.far(queries)).tolist()
    assert 0.05 < found.mean() < 0.95
