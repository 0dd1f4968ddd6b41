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
    alone: dict[str, Metrics]
    gap: float | None = None
    """Paper 2, eq 10, with its sign: how far the federation is behind the pooled run, as a mean over the sites.

    It is in points of accuracy, or else in percent of the pooled run's error.
    """

    def beside(self, federated: Mapping[str, Metrics]) -> Self:
        gaps = [
            100 * (pooled - own if self.metric == "accuracy" else own / pooled - 1)
            for _, own, pooled, _ in self.rows(federated)
            if pooled or self.metric == "accuracy"
        ]
        return self.model_copy(update={"gap": statistics.fmean(gaps) if gaps else None})

    def rows(self, federated: Mapping[str, Metrics]) -> list[tuple[str, float, float, float]]:
        """A site, and its figure federated, pooled and alone."""
        key = self.metric
        return [
            (site, own[key], self.pooled[site][key], self.alone[site][key])
            for site, own in federated.items()
            if all(key in each for each in (own, self.pooled[site], self.alone[site]))
        ]

    def verdict(self, federated: Mapping[str, Metrics]) -> str:
        if self.gap is None:
            return "No site has test data to compare them by."
        rows, higher = self.rows(federated), self.metric == "accuracy"
        gained = sum(own > alone if higher else own < alone for _, own, _, alone in rows)
        return (
            f"The federation is {abs(self.gap):.2f}{' points' if higher else '%'} "
            f"{'behind' if self.gap > 0 else 'ahead of'} the pooled run, "
            f"and beats training alone at {gained} of {len(rows)} sites."
        )
