"""Predictions beside the truth. They show a site's data, so they are never in the ledger."""

from datetime import datetime
from typing import Literal

from .schema import Frozen


class Preview(Frozen):
    format: Literal[1] = 1
    label: str
    times: list[datetime]
    actual: list[float]
    predicted: list[float]
