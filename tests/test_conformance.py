"""Values from other programs, a published study and arithmetic, asked for over HTTP. Each case names its source.

"Published" is Leon Hounnou's 2021 kernel regression study of the ozone data. "@name.csv" stands for that table.
"""

import json
from functools import reduce
from pathlib import Path

import pytest

from tests.service.api.helpers import example_table

FILES = sorted((Path(__file__).parent / "conformance").glob("*.json"))
CASES = [case for file in FILES for case in json.loads(file.read_text())]


def with_tables(value):
    if isinstance(value, dict):
        return {key: with_tables(item) for key, item in value.items()}
    return example_table(value[1:]) if isinstance(value, str) and value.startswith("@") else value


def about(wanted, tolerance):
    if isinstance(wanted, list):
        return [about(item, tolerance) for item in wanted]
    return None if wanted is None else pytest.approx(wanted, rel=tolerance, abs=0 if wanted else tolerance)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_value(client, case):
    case = with_tables(case)
    fitted = client.post("/v1/fits", json={"model": "conformance", **case["fit"]})
    if "refused_naming" in case:
        assert fitted.status_code == 422
        assert case["refused_naming"] in fitted.json()["detail"]
        return
    assert fitted.status_code == 201, fitted.text
    replies = {"fit": fitted.json()["result"]}
    if "predict" in case:
        replies["predict"] = client.post("/v1/models/conformance/predict", json=case["predict"]).json()
    for path, wanted in case["expect"].items():
        assert reduce(dict.__getitem__, path.split("."), replies) == about(wanted, case["tolerance"]), path
