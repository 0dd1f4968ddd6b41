"""The options of task `forecast`."""

import re
from datetime import timedelta
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ...proto.config import Count
from ..training import Missing, TableOptions

_UNITS = {
    "min": timedelta(minutes=1),
    "h": timedelta(hours=1),
    "d": timedelta(days=1),
    "w": timedelta(weeks=1),
}
MAX_WINDOW, MAX_HORIZON = 8192, 2048


def duration(text: object) -> timedelta:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,5}) ?(min|h|d|w)", str(text).lower())):
        raise ValueError(f'{text!r} is not a duration. Write one like "15min", "4h", "7d" or "8w".')
    return int(match[1]) * _UNITS[match[2]]


def spelt(span: timedelta) -> str:
    """As `duration` reads it, to the nearest minute; or in seconds, if it is shorter."""
    if not (minutes := round(span / _UNITS["min"])):
        return f"{span.total_seconds():g}s"
    return next(f"{minutes // size}{name}" for size, name in ((1440, "d"), (60, "h"), (1, "min")) if not minutes % size)


def _span(given: object) -> int | timedelta:
    if type(given) is int and given < 1:
        raise ValueError(f'{given} steps are too few. Give 1 or more, or a duration like "7d".')
    return given if type(given) is int else duration(given)


Span = Annotated[int | timedelta, BeforeValidator(_span)]
"""A number of steps, or a duration."""


class ForecastOptions(TableOptions):
    """Forecast the next hours of a series from its last days."""

    time: str | None = None
    value: str | None = None
    day_first: bool | None = None
    missing: Missing = None
    limits: tuple[float, float] | None = None
    counter: bool | None = None

    reading: ClassVar[tuple[str, ...]] = (
        *TableOptions.model_fields,
        "time",
        "value",
        "day_first",
        "missing",
        "limits",
        "counter",
    )
    """The options that say how a file is read."""

    resample: Annotated[timedelta, BeforeValidator(duration)] = timedelta(hours=1)
    window: Span = timedelta(days=14)
    horizon: Span = timedelta(days=1)
    history: Span | None = None
    validation: float = Field(0.1, gt=0, le=0.4)
    test: float = Field(0.2, gt=0, le=0.4)
    coverage: float = Field(0.9, ge=0.5, le=0.99, description="The share of values that an interval should hold.")

    model: Annotated[Literal["mhd-lstm", "lstm", "blstm"], BeforeValidator(lambda name: str(name).lower())] = "mhd-lstm"
    hidden: Count = Field(32, le=1024)
    steps: Count = 30
    batch_size: Count = Field(64, le=8192)
    learning_rate: float = Field(0.01, gt=0)

    @model_validator(mode="after")
    def _fit_the_step(self) -> Self:
        if self.limits and self.limits[0] >= self.limits[1]:
            raise ValueError("limits gives the lowest possible reading, and then the highest.")
        if timedelta(days=1) % self.resample:
            raise ValueError('resample must divide a day evenly. Use one like "15min", "4h" or "1d".')
        for name, most in (("window", MAX_WINDOW), ("horizon", MAX_HORIZON), ("history", 2**31)):
            span = getattr(self, name)
            if isinstance(span, timedelta) and span % self.resample:
                raise ValueError(f"{name} is not a whole number of steps. Make it a multiple of resample.")
            if span and self.count(span) > most:
                raise ValueError(f"{name} is over {most} steps. Shorten it, or set a longer resample.")
        return self

    def count(self, span: int | timedelta) -> int:
        """The steps in a span."""
        return span if isinstance(span, int) else span // self.resample

    @property
    def day(self) -> int:
        """The steps in a day."""
        return self.count(timedelta(days=1))
