"""Strategy `multi-krum`."""

import numpy as np
from pydantic import Field

from .base import Evidence, State, Strategy, Weights


class MultiKrum(Strategy):
    """Drop the updates that lie farthest from their nearest neighbours (Blanchard et al., 2017)."""

    attackers: int | None = Field(None, ge=0, description="How many to drop. Default: (sites - 3) // 2.")

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        count = len(evidence.sites)
        dropped = min(count - 1, max(0, (count - 3) // 2) if self.attackers is None else self.attackers)
        nearest = np.sort(evidence.distances**2, axis=1)[:, 1 : 1 + max(1, count - dropped - 2)]
        ranked = sorted(zip(nearest.sum(axis=1), evidence.sites, strict=True))
        return state, {site: 1.0 for _, site in ranked[: count - dropped]}

    def explain(self, state: State, evidence: Evidence) -> dict[str, str]:
        kept = self.weigh(state, evidence)[1]
        return {
            site: f"Its update is {'' if site in kept else 'not '}among the {len(kept)} nearest to their neighbours."
            for site in evidence.sites
        }
