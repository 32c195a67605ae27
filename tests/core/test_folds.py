import numpy as np
import pytest

from kernelwright.core.errors import InputError
from kernelwright.core.preparation import prepare
from kernelwright.core.report import Settings
from kernelwright.core.selection.scores import Tally
from kernelwright.core.spec import CrossValidation, FitSpec

GENERATOR = np.random.default_rng(0)
SIZE = 23
TABLE = {
    "x": GENERATOR.normal(size=SIZE),
    "y": GENERATOR.normal(size=SIZE),
    "w": GENERATOR.uniform(0.5, 3, SIZE),
    "site": GENERATOR.choice(list("abcde"), SIZE),
    "day": GENERATOR.integers(0, 12, SIZE),
}
SCHEMES = [
    {"scheme": "loo"},
    {"scheme": "kfold", "folds": 4, "repeats": 3},
    {"scheme": "blocked", "folds": 5},
    {"scheme": "group", "column": "site"},
    {"scheme": "group", "column": "site", "folds": 2},
    {"scheme": "forward", "folds": 3},
    {"scheme": "forward", "folds": 3, "column": "day"},
    {"scheme": "holdout"},
]


def folds_of(table=TABLE, holdout=None, **cv):
    if cv.get("scheme") == "holdout":
        holdout = {name: column[:7] for name, column in table.items()}
    spec = FitSpec(target="y", features=["x"], weights="w", cv=CrossValidation(**cv))
    return prepare(table, spec, None, holdout).task.folds


def test_blocks_are_contiguous_with_the_larger_first():
    assert folds_of(scheme="blocked", folds=5).labels.tolist() == [[0] * 5 + [1] * 5 + [2] * 5 + [3] * 4 + [4] * 4]


def test_forward_trains_only_on_earlier_rows():
    assert folds_of(scheme="forward", folds=3).labels.tolist() == [[-1] * 8 + [0] * 5 + [1] * 5 + [2] * 5]
    folds = folds_of(scheme="forward", folds=3, column="day")
    assert all(TABLE["day"][folds.train(split)].max() < TABLE["day"][split.held].min() for split in folds.splits())


@pytest.mark.parametrize("count", [None, 2])
def test_a_group_is_never_on_both_sides(count):
    folds = folds_of(scheme="group", column="site", folds=count)
    assert folds.count == (count or 5)
    assert all(set(TABLE["site"][folds.train(s)]).isdisjoint(TABLE["site"][s.held]) for s in folds.splits())


def test_the_seed_and_each_repeat_shuffle_anew():
    first, second = folds_of(folds=4, repeats=2, seed=1).labels
    assert (first == folds_of(folds=4, seed=1).labels[0]).all()
    assert (first != second).any()
    assert (first != folds_of(folds=4, seed=2).labels[0]).any()
    assert sorted(np.bincount(first)) == [5, 6, 6, 6]


def test_classes_are_stratified_by_default():
    table = {"x": np.arange(100.0), "y": ["rare"] * 10 + ["usual"] * 90}
    prepared = prepare(table, FitSpec(target="y"), None, None)
    assert prepared.scheme == "kfold"
    assert np.bincount(prepared.task.folds.labels[0, :10]).tolist() == [2] * 5


@pytest.mark.parametrize("cv", SCHEMES, ids=str)
def test_errors_equal_their_definitions(cv):
    folds = folds_of(**cv)
    rows, generator = folds.rows, np.random.default_rng(1)
    tally, losses, weights, by_fold, unanswered = Tally(folds, 1), [], [], [], 0
    for split in folds.splits():
        predicted = np.where(split.held % 4 == 0, np.nan, generator.normal(size=len(split.held)))
        tally.add(split.held, predicted[:, None], split.repeat)
        train = folds.train(split)
        unanswered += np.isnan(predicted).sum()
        loss = (
            np.nan_to_num(predicted, nan=np.average(rows.y[train], weights=rows.w[train])) - rows.y[split.held]
        ) ** 2
        losses += list(loss)
        weights += list(rows.w[split.held])
        by_fold.append(np.average(loss, weights=rows.w[split.held]))
    scored = tally.candidates([Settings(kind="nadaraya_watson", kernel="gaussian", bandwidth=[1.0])])

    error = np.average(losses, weights=weights)
    assert scored.error == pytest.approx(error)
    assert scored.unanswered[0] == unanswered // folds.repeats
    assert scored.fold_errors[0] == pytest.approx([] if cv["scheme"] == "loo" else by_fold)
    if cv["scheme"] in ("loo", "holdout"):
        shares = np.array(weights) * (np.array(losses) - error) / np.mean(weights)
        expected = np.std(shares, ddof=1) / np.sqrt(len(losses))
    else:
        expected = np.std(by_fold, ddof=1) / np.sqrt(folds.count)
    assert scored.standard_errors[0] == pytest.approx(expected)


def test_an_infinite_error_never_wins():
    folds = folds_of(scheme="loo")
    predicted = np.column_stack([np.full(SIZE, np.inf), np.full(SIZE, 1e200), np.full(SIZE, 50.0)])
    assert Tally(folds, 3).add(slice(None), predicted).candidates([None] * 3).best == 2


@pytest.mark.parametrize("cv", SCHEMES, ids=str)
def test_fewer_rows_leave_no_empty_fold(cv):
    weightless = TABLE | {"w": np.where(np.arange(SIZE) % 3 == 0, 0, TABLE["w"])}
    for folds in folds_of(**cv).thinned(8), folds_of(weightless, **cv):
        assert len(folds.rows) < SIZE
        assert all(len(split.held) and len(folds.train(split)) for split in folds.splits())


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ({"scheme": "loo", "folds": 3}, "cv.folds belongs to"),
        ({"scheme": "blocked", "repeats": 3}, "cv.repeats belongs to the scheme kfold"),
        ({"scheme": "group"}, "needs cv.column"),
        ({"scheme": "kfold", "folds": 24}, "at most 23"),
        ({"scheme": "group", "column": "site", "folds": 6}, "groups for at most 5"),
        ({"scheme": "forward", "column": "site"}, "numbers or ISO dates"),
        ({"scheme": "group", "column": "sight"}, "Did you mean 'site'"),
    ],
)
def test_impossible_schemes_are_refused(cv, message):
    with pytest.raises(InputError, match=message):
        folds_of(**cv)
