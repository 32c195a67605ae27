"""What a picture can be asked to show. These classes are the routes' query parameters."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Format = Literal["svg", "png"]
MAX_PANELS = 9
MAX_COMPARED = 5
MAX_CURVES = 12


class FitOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    feature: list[str] = Field(
        default=[],
        max_length=MAX_PANELS,
        description=f"A feature to give a panel; by default the {MAX_PANELS} that matter most.",
    )
    by: str | None = Field(
        default=None,
        description=f"A category of up to {MAX_CURVES} labels, each to get its own curve. By default the most "
        "important one; empty for a single curve.",
    )
    surface: list[str] = Field(
        default=[], max_length=2, description="Given twice, the pair of features to draw the fit over as a surface."
    )
    compare: list[str] = Field(
        default=[],
        max_length=MAX_COMPARED,
        description="A model to lay over this one: a version number, an `@alias` or a whole reference.",
    )
    interval: Literal["confidence", "prediction", "none"] | None = Field(
        default=None,
        description="What the band bounds: the curve, or a new observation. By default the curve, unless that is slow.",
    )
    level: float = Field(default=0.95, gt=0, lt=1, description="The share of cases that the band should cover.")


class CvOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    setting: list[str] = Field(
        default=[],
        max_length=2,
        description="A tuned setting to draw alone, such as `ridge` or `gamma`. Given twice, a heat map of the pair.",
    )
