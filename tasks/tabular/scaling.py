"""The sums that sites add up under encryption, and the means, deviations and correlations that follow from them.

From the sums on, it uses only arithmetic that gives the same bits on every machine.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...crypto.fixed import Floats
from .options import TabularOptions

_BLOCK = 2**14
_WILD = 10
"""How far past a column's middle 96% a value can count, in spans of that."""
_DOUBTFUL = 1000
"""How many times a site's own deviation the federation's can be."""


def sums_of(columns: Floats) -> Floats:
    """The products of each two of the columns and their marks of being known. No stray -9999 sets a scale."""
    count, some = columns.shape[1], columns[:: 1 + len(columns) // _BLOCK]
    limits = np.array([_limits(column[np.isfinite(column)]) for column in some.T]).T
    total = np.zeros((2 * count, 2 * count))
    for start in range(0, len(columns), _BLOCK):
        known = np.isfinite(block := columns[start : start + _BLOCK])
        both = np.hstack([np.where(known, block.clip(*limits), 0), known])
        total += both.T @ both
    return total[np.triu_indices(2 * count)]


def _limits(values: Floats) -> tuple[float, float]:
    low, high = np.quantile(values, [0.02, 0.98], method="nearest") if len(values) else (0, 0)
    reach = _WILD * (high - low) or np.inf
    return low - reach, high + reach


@dataclass(frozen=True)
class Moments:
    """Of each input, and last of a regressor's target."""

    counts: Floats
    means: Floats
    deviations: Floats
    """0 for a column that never changes."""
    correlations: Floats
    """With each missing value as its column's mean."""

    @classmethod
    def of(cls, sums: Floats) -> Self:
        count = int((2 * len(sums)) ** 0.5) // 2
        whole = np.empty((2 * count, 2 * count))
        whole[np.triu_indices(2 * count)] = whole.T[np.triu_indices(2 * count)] = sums
        products, firsts, pairs = whole[:count, :count], whole[:count, count:], whole[count:, count:]
        counts = pairs.diagonal()
        means = firsts.diagonal() / counts.clip(1)
        scatter = products - (firsts * means + (firsts * means).T) + pairs * np.outer(means, means)
        squares = np.where(scatter.diagonal() > 1e-14 * abs(products.diagonal()), scatter.diagonal(), 0)
        roots = np.where(squares, np.sqrt(squares), np.inf)
        return cls(counts, means, np.sqrt(squares / counts.clip(1)), (scatter / np.outer(roots, roots)).clip(-1, 1))

    @classmethod
    def stated(cls, options: TabularOptions) -> Self:
        """As if each number were spread evenly over its range, and each text over its values."""
        numbers, target = (
            [
                ((low + high) / 2, (high - low) / 12**0.5)
                for low, high in (options.ranges.get(n, (-1, 1)) for n in names)
            ]
            for names in (options.numbers, [] if options.labels else [options.target])
        )
        counts = [len(values) for name in options.texts for values in [options.categories[name]] for _ in values]
        means, deviations = np.array([*numbers, *((1 / n, np.sqrt(n - 1) / n) for n in counts), *target]).T
        return cls(np.ones(len(means)), means, deviations, np.eye(len(means)))

    def misfits(self, own: "Moments") -> list[int]:
        """The columns in which these cannot be the moments of a federation that has `own`, or dwarf those."""
        offsets, slack = own.means - self.means, 1e-12 * self.counts * (self.means**2 + own.means**2)
        is_short = 1.01 * self.counts * self.deviations**2 + slack < own.counts * (own.deviations**2 + offsets**2)
        dwarfs = (own.deviations > 0) & (self.deviations > _DOUBTFUL * own.deviations)
        return [*map(int, np.flatnonzero((self.counts < own.counts) | is_short | dwarfs))]
