"""The peer of `serving`: scikit-learn behind a FastAPI route, as most teams write it."""

import os

import joblib
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
model = joblib.load(os.environ["MODEL_FILE"])


class Rows(BaseModel):
    X: list[list[float]]


@app.post("/predict")
async def predict(rows: Rows) -> dict[str, list[float]]:
    """`async` spares the hop to a thread, which makes this the faster of the two plain forms."""
    return {"predictions": model.predict(np.array(rows.X)).tolist()}
