"""An interval around a forecast, from the quantiles of recent errors, and how often such intervals have held."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...crypto.fixed import Floats
from ..split import Labels

_RECENT_DAYS, _RECENT_ORIGINS = 42, 200
_FEWEST_DAYS, _FEWEST_ORIGINS = 3, 20
_REFITS = 60


@dataclass(frozen=True)
class Errors:
    origins: Labels
    """Rising."""
    values: Floats
    """The actual value less the forecast, by origin and step ahead. NaN where there was no reading."""
    day: int
    """The steps in a day."""

    def band(self, origins: Labels, coverage: float) -> Floats | None:
        """What to add to those origins' forecasts for the lower and for the upper end, by the errors known at the
        first of them. None if those are too few.

        Errors count in their usual size at that time of day, and each step ahead has quantiles of its own.
        """
        ahead = np.arange(self.values.shape[1])
        end = int(np.searchsorted(self.origins, origins[0] - len(ahead), side="right"))
        if end < _FEWEST_ORIGINS or self.origins[end - 1] - self.origins[0] < _FEWEST_DAYS * self.day:
            return None
        start = int(np.searchsorted(self.origins, self.origins[end - 1] - _RECENT_DAYS * self.day))
        recent = slice(max(0, min(start, end - _RECENT_ORIGINS)), end)
        errors, hours = self.values[recent], (self.origins[recent, None] + ahead) % self.day
        known = np.isfinite(errors)
        # Each time of day borrows one day of the mean error, so that a quiet week does not shrink it to nothing.
        prior, mean = known.sum() / (1 + np.ptp(self.origins[recent])), abs(errors[known]).mean() or 1.0
        sums, counts = (np.bincount(hours[known], each, self.day) for each in (abs(errors[known]), None))
        size = (sums + prior * mean) / (counts + prior)
        ends = pd.DataFrame(errors / size[hours]).quantile([(1 - coverage) / 2, (1 + coverage) / 2]).to_numpy()
        ends = np.stack([ends[0].clip(max=0), ends[1].clip(min=0)])
        band: Floats = ends[:, None] * size[(origins[:, None] + ahead) % self.day]
        return band

    def coverage(self, wanted: float, since: int) -> float:
        """The share of actual values that fell inside, from that origin on. No interval rests on a later value.

        NaN if too few could be tried.
        """
        held = tried = origins = 0
        for rows in np.array_split(np.flatnonzero(self.origins >= since), _REFITS):
            if len(rows) and (band := self.band(self.origins[rows], wanted)) is not None:
                errors, origins = self.values[rows], origins + len(rows)
                held += int(((band[0] <= errors) & (errors <= band[1])).sum())
                tried += int(np.isfinite(errors).sum())
        return (
            held / tried if origins >= max(_FEWEST_ORIGINS, min(_FEWEST_DAYS * self.day, _RECENT_ORIGINS)) else math.nan
        )
