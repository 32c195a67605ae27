"""What R's loess, KernSmooth and np give on the example tables. `references.R` writes the values."""

import json
from pathlib import Path

import numpy as np

from kernelwright.core.data.rows import Rows

R = json.loads(Path(__file__).with_suffix(".json").read_text())
_TABLES = {
    "crash": ("mcycle", ["times"], "accel"),
    "wave": ("wave", ["x"], "y"),
    "ozone": ("ozone_train", ["time", "wind"], "ozone"),
}


def example(name):
    file, features, target = _TABLES[name]
    data = np.genfromtxt(Path(__file__).parents[3] / f"examples/data/{file}.csv", delimiter=",", names=True)
    data = data[~np.isnan(sum(data[each] for each in data.dtype.names))]
    return Rows(np.column_stack([data[each] for each in features]), data[target], None, (0,) * len(features))
