"""Each task of the guide runs on its own, and what the guide says of its replies holds."""

import csv
import json

import pytest

from tests.commands import ROOT, blocks, run_commands

approx = pytest.approx
START, *SECTIONS = (ROOT / "docs/guide.md").read_text().split("\n## ")
TASKS = {section.partition("\n")[0]: blocks(START + "\n" + section, "sh") for section in SECTIONS}


@pytest.fixture
def replies(server, tmp_path):
    def of(task):
        found = map(json.loads, filter(None, run_commands(TASKS[task], server, tmp_path).splitlines()))
        return [reply.get("result", reply) for reply in found]

    return of


def widths(answer):
    return [upper - lower for lower, upper in zip(answer["lower"], answer["upper"], strict=True)]


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_curve(replies):
    _, answer, loess = replies("A curve")
    assert (answer["predictions"][0], answer["slopes"]["times"][0]) == approx((-67, -20), rel=0.15)
    assert answer["lower_slopes"]["times"][0] < -20 < answer["upper_slopes"]["times"][0] < 0
    assert answer["flags"] == {"extrapolated": [2]}
    assert widths(answer)[2] > 5 * widths(answer)[0]
    assert loess["estimator"]["span"] == approx(1 / 3, abs=0.05)


def test_a_table_with_gaps(replies, tmp_path):
    result, answer = replies("A table with gaps")
    assert result["rows"] == {"used": 116, "dropped": 37}
    assert answer["flags"] == {"filled_input": [1], "missing_input": [2]}
    assert sum(bool(row["prediction"] and not row["Ozone"]) for row in rows(tmp_path / "air.csv")) == 37


def test_subjects(replies):
    result, known, new = replies("Subjects")
    assert [result["held_out"][use]["rmse"] for use in ("rows", "groups")] == approx([4, 37], rel=0.2)
    assert known["predictions"] + new["predictions"] == approx([360, 245], rel=0.05)
    assert widths(new)[0] > 5 * widths(known)[0]
    assert new["flags"] == {"unseen_category": [0]}


def test_a_forecast(replies):
    result, answer = replies("A forecast")
    assert answer["predictions"] == approx([425, 670], rel=0.03)
    future = result["held_out"]["future"]
    assert (future["rmse"], future["horizon"] / 30.4) == approx((21, 14), rel=0.15)
    assert result["held_out"]["rows"]["rmse"] < future["rmse"] / 2


def test_counts(replies):
    assert replies("Counts")[1]["predictions"] == approx([260, 160], rel=0.06)


def test_quantiles(replies):
    answer = replies("Quantiles")[1]
    assert answer["quantiles"]["0.1"] + answer["quantiles"]["0.9"] == approx([3, 4, 7, 16], rel=0.15)
    assert all(median < mean for median, mean in zip(answer["quantiles"]["0.5"], answer["predictions"], strict=True))


def test_classes(replies):
    result, answer = replies("Classes")
    assert result["held_out"]["rows"]["accuracy"] == approx(0.98, abs=0.012)
    assert answer["labels"][0] == "Adelie"
    assert min(answer["probabilities"][species][1] for species in ("Adelie", "Chinstrap")) > 0.2


def test_effects(replies, tmp_path):
    sun, wind, heat = replies("Effects")[1]["items"]
    assert (heat["estimate"], wind["estimate"]) == approx((1.8, -3.8), rel=0.15)
    assert sun["importance"] < min(wind["importance"], heat["importance"])
    lines = rows(ROOT / "examples/data/air.csv")
    assert all(
        float(lines[int(row["row"]) - 2]["Ozone"]) == float(row["target"]) for row in rows(tmp_path / "residuals.csv")
    )
