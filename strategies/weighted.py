"""Strategy `weighted`: paper 5's weights by rank."""

import numpy as np

from ..crypto.fixed import Floats
from .base import Evidence, State, Weights
from .poq import PoQ
from .quality import History

_FIRST, _LAST = 2.0, 0.5
_TRUSTED = 0.5
"""The trust, by `poq`'s checks, from which a site is ranked."""
_FEWEST = 3
"""So many are ranked in any case, since a sum needs them."""
_RECENT = 0.3
"""The decay of a rating. A site that is ranked low falls behind, and with a long memory would stay there."""


class Weighted(PoQ):
    """Rank the sites by quality, and weigh them from 2 down to 0.5 in even ratios: 2 : 1 : 0.5 for three (eq 34).

    Quality is how well the others' updates have borne a site's out, or under open scoring how well its model does on
    their data. `poq`'s checks keep a poisoned update out, which even the last rank would let in.
    """

    version = 1

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        state, trust, ranks = self._rank(state, evidence)
        steps = (ranks - 1) / max(1, int(np.count_nonzero(ranks)) - 1)
        weights = np.where(ranks, _FIRST * (_LAST / _FIRST) ** steps, _LAST * trust / _TRUSTED)
        return state, evidence.by_site(weights)

    def explain(self, state: State, evidence: Evidence) -> dict[str, str]:
        (_, trust, ranks), findings = self._rank(state, evidence), super().explain(state, evidence)
        doubts = {
            site: f" It is doubted, and ranked only because a sum needs three. {findings[site]}" * (own < _TRUSTED)
            for site, own in evidence.by_site(trust).items()
        }
        basis = "its model's error on the others' data" if evidence.tested else "its agreement with the others' updates"
        return {
            site: f"It ranks {rank:g} of {np.count_nonzero(ranks)} by {basis}.{doubts[site]}"
            if rank
            else f"It is not ranked. {findings[site]}"
            for site, rank in evidence.by_site(ranks).items()
        }

    def _rank(self, state: State, evidence: Evidence) -> tuple[State, Floats, Floats]:
        """Each site's trust, and its rank from 1, or 0 for none. Equals share the mean of their ranks."""
        history = History(state.get("ranking", {}), evidence)
        state, given = super().weigh(state, evidence)
        # Rounded, here and below, so that another machine's last bits give the same order.
        trust = np.array([*given.values()]).round(9)
        ranked = (trust > 0) & (trust >= min(_TRUSTED, np.sort(trust)[-_FEWEST:][0]))
        means = history.mean(
            "ratings", 1 - evidence.errors.clip(0, 2) if evidence.tested else evidence.cosines, _RECENT
        )
        voices = ranked[:, None] * (1 - np.eye(len(trust))) * np.isfinite(means)  # no site's word about itself counts
        quality = ((voices * np.nan_to_num(means)).sum(axis=0) / voices.sum(axis=0).clip(1)).round(6)[:, None]
        ranks = 0.5 + (np.sign(quality.T - quality) + 1) @ ranked / 2
        return state | {"ranking": history.state}, trust, ranks * ranked
