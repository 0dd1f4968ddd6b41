"""Paper 1's eqs 1 to 4. `ratings[i, j]` is how site i rates site j, and no site's rating of itself counts."""

from typing import Any

import numpy as np

from ..crypto.fixed import Floats
from .base import Evidence, State

_TINY = 1e-9


class History:
    """Eq 2: decayed means of the ratings of each pair of members, over the rounds that the two have shared."""

    def __init__(self, state: State, evidence: Evidence) -> None:
        self._before, self._members = state.get("means", {}), evidence.members
        place = {site: index for index, site in enumerate(evidence.members)}
        stayed = {index: place[site] for index, site in enumerate(state.get("members", [])) if site in place}
        self._then, self._now = list(stayed), list(stayed.values())
        self._here = _block([place[site] for site in evidence.sites])
        self.state: State = {"members": evidence.members, "means": {}}
        """It holds only what this round has added to."""

    def mean(self, name: str, ratings: Floats, decay: float) -> Floats:
        """The mean with this round's ratings, where NaN is none."""
        table = np.zeros((2, len(self._members), len(self._members)))  # sums and counts
        if name in self._before:
            table[_block(self._now)] = np.array(self._before[name])[_block(self._then)]
        before = table[self._here]
        sums, counts = np.where(np.isnan(ratings), before, decay * before + [ratings, np.ones_like(ratings)])
        table[self._here] = sums, counts
        self.state["means"][name] = table.tolist()
        means: Floats = sums / np.where(counts, counts, np.nan)
        return means


def _block(places: list[int]) -> tuple[Any, ...]:
    return np.ix_([0, 1], places, places)


def final_quality(direct: Floats, indirect_share: float) -> Floats:
    """Eqs 1, 3 and 4. A negative Pearson weight is clipped to 0, and where no weight is left `direct` stands."""
    others = 1 - np.eye(len(direct))
    rated = direct * others
    centred = (rated - rated.sum(axis=1, keepdims=True) / max(len(direct) - 1, 1)) * others
    spread = np.sqrt(np.square(centred).sum(axis=1)).clip(_TINY)
    likeness = (centred @ centred.T / np.outer(spread, spread)).clip(0) * others
    total = likeness @ others
    indirect = np.where(total > _TINY, likeness @ rated / total.clip(_TINY), direct)
    quality: Floats = (1 - indirect_share) * direct + indirect_share * indirect
    return quality


def granted(ratings: Floats) -> Floats:
    """For each site, the rating that a majority, itself included, gives it at least. No minority can move it far."""
    ranked: Floats = np.sort(np.where(np.eye(len(ratings)), np.inf, ratings), axis=0)
    majority: Floats = ranked[-(len(ratings) // 2 + 1)]
    return majority
