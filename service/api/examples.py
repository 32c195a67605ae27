"""The OpenAPI document's examples. They run, in this order, against an empty server."""

_TABLE = {
    "hour": [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22],
    "celsius": [11.2, 10.1, 9.4, 10.3, 13.9, 17.2, 20.4, 21.8, 20.9, 17.7, 14.6, 12.5],
}

MODEL = "temperature"
FIT = {
    "automatic": {"model": MODEL, "data": _TABLE, "target": "celsius", "estimator": {"kind": "nadaraya_watson"}},
    "ridge grid": {
        "model": MODEL,
        "data": _TABLE,
        "target": "celsius",
        "estimator": {
            "kind": "kernel_ridge",
            "bandwidth": {"grid": [2, 4, 8]},
            "ridge": {"min": 0.0001, "max": 1, "count": 5},
        },
        "cv": {"scheme": "kfold", "folds": 4, "seed": 0},
    },
    "X and y": {"X": [0, 1, 2, 3], "y": [0, 1, 4, 9], "estimator": {"kind": "nadaraya_watson", "bandwidth": 0.5}},
}
PREDICT = {
    "columns": {"data": {"hour": [7, 13.5]}},
    "interval and slopes": {"data": [{"hour": 7}], "interval": {"kind": "prediction", "level": 0.9}, "slopes": True},
}
INFER = {"matrix": {"inputs": [{"name": "X", "shape": [2, 1], "datatype": "FP64", "data": [7, 13.5]}]}}
SCORE = {"rows": {"data": [{"hour": 7, "celsius": 11.9}, {"hour": 13, "celsius": 21.3}]}}
DATASET = {"columns": {"data": _TABLE}}
ALIAS = {"promote": {"version": 1}}
NOTES = {"notes": {"description": "A day in June.", "tags": {"station": "north"}}}
