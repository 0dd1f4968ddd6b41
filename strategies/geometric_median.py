"""Strategy `geometric-median`."""

import numpy as np
from pydantic import Field

from .base import Evidence, State, Strategy, Weights


class GeometricMedian(Strategy):
    """The point with the least total distance to the updates, by Weiszfeld's method (Pillutla et al., 2022)."""

    iterations: int = Field(50, ge=1, le=10_000, description="Weiszfeld's steps.")

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        gram, weights = evidence.gram / evidence.bound**2, np.ones(len(evidence.sites))
        for _ in range(self.iterations):
            weights /= weights.sum()
            squares = gram.diagonal() - 2 * gram @ weights + weights @ gram @ weights
            weights = squares.clip(1e-6) ** -0.5
        return state, evidence.by_site(weights)

    def explain(self, state: State, evidence: Evidence) -> dict[str, str]:
        weights = self.weigh(state, evidence)[1]
        return {
            site: f"Its update is {max(weights.values()) / weight:.1f} times as far from the median as the nearest."
            for site, weight in weights.items()
        }
