"""Effects on Wooldridge's wages, against the average gradients of R's np. `wages.R` writes its values."""

import json
from pathlib import Path

import pytest

from kernelwright.core.explain.averages import effects
from kernelwright.core.fitting import fit
from kernelwright.core.spec import FitSpec, LocalPolynomial
from tests.service.api.helpers import example_table

NP = json.loads(Path(__file__).with_name("wages.json").read_text())


@pytest.mark.parametrize(("target", "errors", "count"), [("lwage", 1, 5), ("wage", 1.96, 3)])
@pytest.mark.parametrize("estimator", [None, LocalPolynomial()], ids=["default", "local linear"])
def test_effects_agree_with_np_within_their_errors(target, errors, count, estimator):
    """On the wage itself np smooths its labels together, which shrinks its contrasts: only its slopes are compared."""
    spec = FitSpec(target=target, features=list(NP[target]), estimator=estimator)
    items = effects(fit(example_table("wages.csv"), spec).model).items
    assert [item.feature for item in items] == list(NP[target])
    for item in items[:count]:
        assert item.estimate == pytest.approx(NP[target][item.feature], abs=errors * item.standard_error)
    assert items[0].standard_error < items[0].estimate / 5
