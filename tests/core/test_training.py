import numpy as np
import pytest

from kernelwright.core.data.replicates import merged, replicated_points
from kernelwright.core.data.rows import Rows
from kernelwright.core.data.training import read_training
from kernelwright.core.errors import InputError
from kernelwright.core.spec import FitSpec, KernelLogistic, KernelRidge

X = np.arange(30.0)
TABLE = {"x": X, "y": X**2}


def read(columns, **spec):
    return read_training(TABLE | columns, FitSpec(target="y", **spec))


def test_each_type_of_column_is_encoded():
    table = {
        "day": np.array(["1970-01-02T12:00", "NaT", "1970-01-05", "1970-01-01"], dtype="datetime64[m]"),
        "site": ["north", "west", "east", "north"],
        "open": [True, False, False, None],
        "y": [1, 2, 3, 4],
    }
    training = read_training(table, FitSpec(target="y", missing="drop"))
    assert training.rows.x.tolist() == [[1.5, 1, 1], [4, 0, 0]]
    assert [feature.levels for feature in training.encoder.features] == [(), ("east", "north"), ("false", "true")]
    assert (training.counts.used, training.counts.dropped) == (2, 2)


def test_a_name_matches_in_another_letter_case():
    assert read({" Wind": X}, features=["wind"]).encoder.features[0].name == " Wind"


@pytest.mark.parametrize("column", [[f"user{row}" for row in range(30)], [None] * 30])
def test_a_useless_column_is_left_out_unless_it_was_named(column):
    training = read({"odd": column})
    assert [feature.name for feature in training.encoder.features] == ["x"]
    assert training.counts.used == 30
    assert "'odd'" in training.notices[0].detail
    with pytest.raises(InputError, match="'odd'"):
        read({"odd": column}, features=["x", "odd"])


def test_a_few_numerals_and_a_word_are_categories_with_a_notice():
    training = read({"rooms": ["1", "2", "3+"] * 10})
    assert training.encoder.features[1].levels == ("1", "2", "3+")
    assert [notice.code for notice in training.notices] == ["text_as_categories"]


@pytest.mark.parametrize(
    ("columns", "spec", "message"),
    [
        ({"x": [*map(str, range(29)), "3O"]}, {}, "looks like numbers, but row 29 holds '3O'"),
        ({"x": [*map(str, range(30))]}, {}, "numbers written as text"),
        ({"x": [f"2026-02-{day:02}" for day in range(1, 31)]}, {}, "row 28 holds '2026-02-29'"),
        ({"x": [f"3/{day}/2026" for day in range(1, 31)]}, {}, "ISO dates"),
        ({"y": [*map(str, range(29)), "n.a"]}, {}, "row 29 holds 'n.a'"),
        ({"x": [*range(29), np.inf]}, {}, "inf in row 29"),
        ({"x": X[:5]}, {}, "has 5 rows"),
        ({"x": [1] * 15 + [None] * 15, "y": [None] * 15 + [1] * 15}, {"missing": "drop"}, "no complete row"),
        ({"w": X - 1}, {"weights": "w"}, "-1 in row 0"),
        ({"w": X * 0}, {"weights": "w"}, "zero in every"),
        ({}, {"features": ["x", "y"]}, "is the target"),
        ({}, {"features": ["x", "X"]}, "listed twice"),
        ({}, {"features": []}, "at least one column"),
        ({"y": [f"c{row // 3 * 2 + row % 3 // 2}" for row in range(30)]}, {"categories": ["y"]}, "20 classes"),
        ({"y": ["a"] * 30}, {}, "1 class, 'a'"),
        ({"y": ["a", "b"] * 15}, {"estimator": KernelRidge()}, "kernel_logistic"),
        ({"y": ["a", "b"] * 15}, {"estimator": KernelLogistic(positive="c")}, "'c' is not among 'a', 'b'"),
    ],
)
def test_bad_tables_are_refused_by_name(columns, spec, message):
    with pytest.raises(InputError, match=message):
        read(columns, **spec)


@pytest.mark.parametrize(
    ("labels", "positive", "classes"),
    [
        (["Yes", "No"], None, ("No", "Yes")),
        (["Yes", "No"], "No", ("Yes", "No")),
        ([10, 9], None, ("9", "10")),
        ([0, 1], 0.0, ("1", "0")),
        ([True, False], None, ("false", "true")),
    ],
)
def test_the_positive_label_sorts_last_unless_given(labels, positive, classes):
    assert read({"y": labels * 15}, estimator=KernelLogistic(positive=positive)).encoder.target.classes == classes


def rows_of(x, y):
    return Rows(np.asarray(x, float)[:, None], np.asarray(y, float), None, (0,))


@pytest.mark.parametrize("pasted", [np.tile(np.arange(200), 2), np.r_[0:200, 0:70], np.repeat(np.arange(200), 7)])
@pytest.mark.parametrize("decimals", [0, 6])
def test_copies_become_weights(pasted, decimals):
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=200), generator.normal(size=200).round(decimals)
    rows = rows_of(x[pasted], y[pasted])
    points = merged(rows, replicated_points(rows))
    assert (points.x[:, 0].tolist(), points.y.tolist()) == (x.tolist(), y.tolist())
    assert points.weights.tolist() == np.bincount(pasted).tolist()
    assert points.copies * 200 == pytest.approx(len(pasted))


def test_replicates_become_their_mean():
    rows = rows_of(np.repeat(np.arange(10), 3), np.arange(30))
    assert merged(rows, replicated_points(rows)).y.tolist() == list(range(1, 30, 3))


def test_the_few_levels_of_a_design_are_not_held_out_whole():
    assert replicated_points(rows_of(np.repeat(np.arange(4.0), 15), np.arange(60))) is None


@pytest.mark.parametrize("count", [1, 20])
def test_far_outliers_do_not_set_the_scale_of_a_search(count):
    x = np.random.default_rng(0).normal(size=200)
    x[:count] = -9999
    assert Rows(x[:, None], x, None, (0,)).scales == pytest.approx([x[count:].std()])
