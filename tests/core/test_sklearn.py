import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from kernelwright.core import InputError, Interval, KernelLogistic, KernelRidge
from kernelwright.core.sklearn import KernelClassifier, KernelRegressor

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "It sets cv to a list of splits, where a CrossValidation is needed. Weights equal repeats with fixed settings."
    )
}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    x, site = random.uniform(0, 6, 60), random.choice(["north", "south"], 60)
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(0, 300, 60), "D")
    table = pd.DataFrame({"x": x, "site": site, "day": days, "code": pd.Categorical(random.choice([2, 10, 7], 60))})
    table.loc[[3, 9], "x"] = np.nan
    return table.assign(
        amount=np.sin(x) + (site == "north") + random.normal(0, 0.1, 60), grade=5 * (x // 2).astype(int)
    )


@pytest.mark.parametrize("kind", [KernelRegressor, KernelClassifier])
def test_scikit_learns_own_checks(kind):
    results = check_estimator(kind(), expected_failed_checks=EXPECTED_FAILURES, on_skip=None)
    others = {each["check_name"] for each in results if each["status"] != "passed"}
    assert others - {"check_array_api_input"} == EXPECTED_FAILURES.keys()  # That one runs only with SCIPY_ARRAY_API.
    check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize(("kind", "target"), [(KernelRegressor, "amount"), (KernelClassifier, "grade")])
def test_a_local_model_answers_as_the_servers_does(client, frame, kind, target):
    features = ["x", "site", "day", "code"]
    local = kind().fit(frame[features], frame[target])
    data = frame.astype({"day": str}).astype(object).where(frame.notna(), None).to_dict("list")  # to_json would round.
    request = {"data": data, "target": target, "features": features, "categories": ["code", "grade"]}
    assert client.post("/v1/fits", json=request | {"model": f"sklearn-{target}"}).status_code == 201
    served = client.post(f"/v1/models/sklearn-{target}/predict", json={"data": data}).json()
    if kind is KernelRegressor:
        assert local.predict(frame[features]) == pytest.approx(served["predictions"], abs=1e-6)
    else:
        assert local.predict(frame[features]).tolist() == [int(label) for label in served["labels"]]
        expected = np.transpose([served["probabilities"][label] for label in ("0", "5", "10")])
        assert local.predict_proba(frame[features]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "model",
    [KernelRegressor(KernelRidge(bandwidth=1, ridge=0.1)), KernelClassifier(KernelLogistic(bandwidth=1, ridge=0.1))],
)
def test_with_fixed_settings_a_weight_is_a_number_of_repeats(model):
    random = np.random.default_rng(1)
    x, weights = random.normal(size=(30, 2)), random.integers(0, 4, 30)
    y = (x[:, 0] > random.normal(size=30)).astype(int)
    weighted = model.fit(x, y, sample_weight=weights).answer(x).predictions
    repeated = model.fit(x.repeat(weights, axis=0), y.repeat(weights)).answer(x).predictions
    assert weighted == pytest.approx(repeated, abs=1e-6)


def test_features_may_be_named_as_the_target_and_the_weights_are(frame):
    x = pd.DataFrame({"Y": frame["amount"], "weight": frame["grade"]})
    model = KernelRegressor(KernelRidge(kernel="linear", ridge=1e-9)).fit(x, 2 * x["Y"], sample_weight=np.ones(60))
    assert model.report_.features == ["Y", "weight"]
    assert model.predict(x) == pytest.approx(2 * x["Y"].to_numpy(), abs=1e-5)


def test_a_row_with_no_answer_gets_no_label(frame):
    model = KernelClassifier(KernelLogistic(bandwidth=1, ridge=1)).fit(frame[["amount"]], frame["site"])
    rows = pd.DataFrame({"amount": [0.5, np.nan]})
    assert model.answer(rows, Interval()).flags["missing_input"].tolist() == [1]
    assert np.isnan(model.predict_proba(rows)).tolist() == [[False, False], [True, True]]
    with pytest.raises(InputError, match="Row 1 has no answer"):
        model.predict(rows)


def test_a_grid_search_chooses_among_estimators(frame):
    rows, grid = frame.dropna(), [KernelRidge(bandwidth=width, ridge=0.1) for width in (1e-3, 1)]
    search = GridSearchCV(KernelRegressor(), {"estimator": grid}, cv=3).fit(rows[["x", "site"]], rows["amount"])
    assert search.best_params_ == {"estimator": grid[1]}


def test_the_documented_example_runs():
    page, names = (Path(__file__).parents[2] / "docs/scikit-learn.md").read_text(), {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)), names)
    assert names["model"].report_.held_out.rows.rmse == pytest.approx(0.2, abs=0.05)
