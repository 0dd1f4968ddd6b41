"""Strategy `poq`: paper 1's proof of quality, with inner products in place of test accuracy."""

import numpy as np
from pydantic import Field

from ..crypto.fixed import Floats
from .base import Evidence, State, Strategy, Weights

# Trust falls from full at the first value to none at the second.
_AGREEMENT = (-0.02, -0.08)
_SIZE = (1.6, 2.1)
_TINY = 1e-9


class PoQ(Strategy):
    """A site keeps full quality unless it persistently pulls against the majority, or far harder than it.

    Honest sites differ, and near the optimum they pull against each other. So quality is not
    proportional to agreement, and a round counts only as far as there was a consensus to agree with.
    """

    decay: float = Field(0.8, gt=0, lt=1)
    """Eq 2's η: how much a round counts beside the next."""
    indirect: float = Field(0.3, ge=0, le=1)
    """Eq 1's λ: the share of the others' opinions."""

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        members = len(evidence.members)
        here = [evidence.members.index(site) for site in evidence.sites]
        pairs = np.ix_(here, here)
        anchor = evidence.sites.index(evidence.anchor) if evidence.anchor in evidence.sites else None
        ratings = np.array(state.get("ratings", np.zeros((2, members, members))))
        sizes = np.array(state.get("sizes", np.zeros((2, members))))
        standing = np.array(state.get("standing", np.ones(members)))

        norms = np.sqrt(evidence.gram.diagonal().clip(_TINY))
        cosines = (evidence.gram / np.outer(norms, norms)).clip(-1, 1)
        # The size that more than half the sites do not exceed.
        size = norms / (np.sort(norms)[len(here) // 2] if anchor is None else norms[anchor])
        consensus = max(float(np.median(_granted(cosines, anchor))), 0.01) ** 2

        # Eq 2, as a running sum of weighted values beside the sum of their weights.
        for running, place, value, weight in (
            (ratings, pairs, cosines, consensus),
            (sizes, here, np.log(size), 1),
        ):
            running[0][place] = self.decay * running[0][place] + weight * value
            running[1][place] = self.decay * running[1][place] + weight
        direct = ratings[0][pairs] / ratings[1][pairs]
        agreement = _granted(final_quality(direct, self.indirect), anchor)
        usual_size = np.exp(sizes[0][here] / sizes[1][here])

        standing = 1 - self.decay * (1 - standing)
        standing *= [1 - evidence.last_vetoed.get(site, 0) for site in evidence.members]
        trust = _ramp(agreement, *_AGREEMENT) * _ramp(usual_size, *_SIZE) if len(here) > 2 else 1
        # A lower weight clips a single long update, as no one can open it to clip it.
        quality = trust * standing[here] * np.minimum(1, _SIZE[0] / size)
        state = {"ratings": ratings.tolist(), "sizes": sizes.tolist(), "standing": standing.tolist()}
        return state, dict(zip(evidence.sites, quality.tolist(), strict=True))


def final_quality(direct: Floats, indirect_share: float) -> Floats:
    """Paper 1, eqs 1, 3 and 4. `direct[i, j]` is i's direct quality of j; no site's view of itself counts.

    A negative Pearson weight is clipped to 0, and where no weight is left the direct quality stands.
    """
    others = 1 - np.eye(len(direct))
    rated = direct * others
    centred = (rated - rated.sum(axis=1, keepdims=True) / max(len(direct) - 1, 1)) * others
    spread = np.sqrt(np.square(centred).sum(axis=1)).clip(_TINY)
    likeness = (centred @ centred.T / np.outer(spread, spread)).clip(0) * others
    total = likeness @ others
    indirect = np.where(total > _TINY, likeness @ rated / total.clip(_TINY), direct)
    quality: Floats = (1 - indirect_share) * direct + indirect_share * indirect
    return quality


def _granted(ratings: Floats, anchor: int | None) -> Floats:
    """For each site, the rating that a majority, itself included, gives it at least; or the anchor's."""
    ratings = np.where(np.eye(len(ratings)), 1.0, ratings)
    granted: Floats = (
        np.sort(ratings, axis=0)[-(len(ratings) // 2 + 1)] if anchor is None else ratings[anchor]
    )
    return granted


def _ramp(values: Floats, full: float, none: float) -> Floats:
    return ((values - none) / (full - none)).clip(0, 1)
