"""A simulation's federation beside the pooled run and each site alone."""

import statistics
from collections.abc import Mapping
from typing import Self

from ..proto.schema import Frozen

Metrics = dict[str, float]


class Baselines(Frozen):
    """Each by the site whose test data the figures are on."""

    metric: str
    pooled: dict[str, Metrics]
    """Empty for one site by itself."""
    alone: dict[str, Metrics]
    gap: float | None = None
    """Paper 2, eq 10, with its sign: how far the federation is behind the pooled run, as a mean over the sites.

    It is in points of accuracy, or else in percent of the pooled run's error.
    """

    def beside(self, federated: Mapping[str, Metrics]) -> Self:
        rows = self.rows(federated).values() if self.pooled else ()
        gaps = [gain for own, pooled, _ in rows if (gain := self.gain(pooled, own, base=pooled)) is not None]
        return self.model_copy(update={"gap": statistics.fmean(gaps) if gaps else None})

    @property
    def headings(self) -> list[str]:
        return ["federated", *["pooled"] * bool(self.pooled), "alone"]

    def rows(self, federated: Mapping[str, Metrics]) -> dict[str, list[float]]:
        """By site, its figure under each of the `headings`."""
        runs = [federated, *[self.pooled] * bool(self.pooled), self.alone]
        return {
            site: [run[site][self.metric] for run in runs]
            for site in self.alone
            if all(self.metric in run.get(site, ()) for run in runs)
        }

    def gain(self, figure: float, other: float, *, base: float) -> float | None:
        """How much better `figure` is: in points of accuracy, or else in percent of the error `base`."""
        if self.metric == "accuracy":
            return 100 * (figure - other)
        return 100 * (other - figure) / base if base else None

    def gains(self, federated: Mapping[str, Metrics]) -> dict[str, float]:
        """Each site's over training alone."""
        return {site: self.gain(own, alone, base=alone) or 0 for site, (own, *_, alone) in self.rows(federated).items()}

    def amount(self, gain: float) -> str:
        return f"{abs(gain):.2f}{' points' if self.metric == 'accuracy' else '%'}"

    def verdict(self, federated: Mapping[str, Metrics]) -> str:
        if not (gains := self.gains(federated)):
            return "No site has test data to compare them by."
        beats = f"beats training alone at {sum(gain > 0 for gain in gains.values())} of {len(gains)} sites."
        if self.gap is None:
            return f"The federation {beats}"
        side = "behind" if self.gap > 0 else "ahead of"
        return f"The federation is {self.amount(self.gap)} {side} the pooled run, and {beats}"
