"""Fits of every shape that a picture must cope with."""

import numpy as np

NW, LOCAL, RIDGE, LOGISTIC = (
    {"kind": kind} for kind in ("nadaraya_watson", "local_polynomial", "kernel_ridge", "kernel_logistic")
)
FOLDS = {"scheme": "kfold", "folds": 5}
WIDTHS = {"min": 0.02, "max": 0.5, "count": 8}
RIDGES = {"min": 1e-4, "max": 10, "count": 6}
MARKUP = "<b>$cost$ & \\alpha</b>"


def table(rows=120, seed=0):
    random = np.random.default_rng(seed)
    x, z, *noise = random.uniform(size=(13, rows))
    city = random.integers(3, size=rows)
    y = np.sin(6 * x) + z**2 + city / 3 + random.normal(0, 0.2, rows)
    columns = {
        "x": x,
        "z": z,
        "day": np.datetime_as_string(np.datetime64("2024-01-01") + (700 * x).astype(int)),
        "hour": np.datetime_as_string(np.datetime64("2024-01-01T08:00") + (500 * x).astype(int)),
        "city": np.array(["Bern", "São Paulo", "_東京 $1$"])[city],
        "shop": np.char.add("shop ", (30 * z).astype(int).astype(str)),
        "same": np.full(rows, 7.0),
        "huge": 1e12 + 1e9 * x,
        MARKUP: x,
        "y": y,
        "sold": np.where(y + random.normal(0, 0.4, rows) > 0.7, "yes", "no"),
    } | {f"noise {position}": column for position, column in enumerate(noise)}
    return {name: column.tolist() for name, column in columns.items()}


def case(features, estimator, **fields):
    return {"data": table(), "target": "y", "features": features, "estimator": estimator} | fields


SMOOTHING = ["gaussian", "epanechnikov", "tricube", "biweight", "triangular", "uniform"]
DEFINITE = ["gaussian", "matern12", "matern32", "matern52", "laplacian", "linear", "polynomial"]
CASES = {
    "smoother": case(["x"], NW, test=table(40, 1)),
    "kernels": case(["x"], NW | {"kernel": {"grid": SMOOTHING}, "bandwidth": WIDTHS}, cv=FOLDS),
    "degrees": case(["x"], LOCAL | {"degree": {"grid": [1, 2, 3]}, "bandwidth": WIDTHS}, cv={"scheme": "blocked"}),
    "spans": case(["x", "z"], LOCAL | {"span": "auto", "degree": {"grid": [1, 2]}}),
    "empty-windows": case(["x"], NW | {"kernel": "uniform", "bandwidth": 0.004}, cv=FOLDS, test=table(40, 1)),
    "dates": case(["day", "hour"], NW, cv={"scheme": "forward", "column": "day"}),
    "categories": case(["x", "city", "shop"], NW, cv={"scheme": "group", "column": "city"}, test=table(40, 1)),
    "crossed": case(["x", "z"], LOCAL | {"bandwidth": {"x": WIDTHS, "z": WIDTHS}}),
    "constant-feature": case(["same", "huge"], NW, cv={"scheme": "holdout", "data": table(40, 1)}),
    "constant-target": case(["x", "z"], NW, target="same"),
    "zero-target": case(["x"], RIDGE, data=table() | {"y": [0] * 120}),
    "end-of-time": case(["day"], NW, data={"day": ["2020-01-01", "2021-01-01", "9999-12-31"], "y": [1, 2, 4]}),
    "two-rows": case(["x"], NW, data=table(2)),
    "many": case(["x", "z", *(f"noise {position}" for position in range(11))], NW),
    "markup": case([MARKUP, "city"], NW),
    "ridge": case(["x"], RIDGE),
    "ridge-grid": case(["x"], RIDGE | {"gamma": {"min": 1, "max": 1e3, "count": 7}, "ridge": RIDGES}, cv=FOLDS),
    "ridge-zero": case(["x"], RIDGE | {"bandwidth": 0.2, "ridge": {"grid": [0, 1e-3, 0.1, 10]}}, cv=FOLDS),
    "ridge-kernels": case(["x"], RIDGE | {"kernel": {"grid": DEFINITE}, "bandwidth": 0.3, "ridge": RIDGES}),
    "ridge-mixed": case(["day", "z", "city"], RIDGE, cv=FOLDS | {"repeats": 2}),
    "descent": case(["x"], RIDGE | {"bandwidth": 0.2, "ridge": 0.01, "descent": {}}, cv=FOLDS),
    "classes": case(["x", "z"], LOGISTIC, target="sold", test=table(40, 1)),
    "kinds": case(["x", "z"], None),
    "kinds-of-classifier": case(["x"], None, target="sold"),
}
