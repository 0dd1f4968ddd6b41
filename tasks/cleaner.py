"""Paper 2's cleaning, for every task: a rule screen, duplicates, imputation and the small-data flag."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..crypto.fixed import Floats
from ..proto.cleaning import Cleaning

Mask = NDArray[np.bool_]


@dataclass
class Cleaner:
    """It counts what it changes in one site's data."""

    unreadable: list[str] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)

    def screen(self, allowed: ArrayLike) -> Mask:
        mask = np.asarray(allowed, bool)
        self._counts["screened"] += int((~mask).sum())
        return mask

    def distinct(self, inputs: ArrayLike, targets: ArrayLike, parts: ArrayLike = 0) -> Mask:
        """Which examples to keep. An input stays only in the highest of `parts` that has it, so none is trained on
        and also tested."""
        examples = pd.DataFrame({"input": inputs, "target": targets, "part": parts})
        kept = ~examples.duplicated() & (examples["part"] == examples.groupby("input")["part"].transform("max"))
        self._counts["duplicates"] += int((~kept).sum())
        self._counts["conflicts"] += int((examples["input"][kept].value_counts() > 1).sum())
        return kept.to_numpy()

    def count_imputed(self, count: int) -> None:
        self._counts["imputed"] += count

    def means(self, training: Iterable[Floats], missing: int) -> dict[tuple[int, ...], Floats]:
        """To fill in `missing` values with: each feature's mean over the training inputs, for each shape of input."""
        self.count_imputed(missing)
        sums: dict[tuple[int, ...], Floats] = {}
        for values in training if missing else ():
            known = np.isfinite(values)
            sums[values.shape] = sums.get(values.shape, 0) + np.stack([np.where(known, values, 0), known])
        return {shape: total / np.maximum(count, 1) for shape, (total, count) in sums.items()}

    def fill_gaps(self, series: "pd.Series[float]", longest: int) -> "pd.Series[float]":
        """A series carries its last value on. A mean would be far off, and interpolating would read the future."""
        filled = series.ffill(limit=longest)
        self.count_imputed(int(filled.count() - series.count()))
        return filled

    def report(self, *, small: bool) -> Cleaning:
        return Cleaning.model_validate({"unreadable": self.unreadable, "small": small, **self._counts})
