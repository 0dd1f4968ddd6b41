"""Strategy `poq`: paper 1's proof of quality, with inner products in place of test accuracy."""

import numpy as np
from pydantic import Field

from ..crypto.fixed import Floats
from .base import Evidence, State, Strategy, Weights

# Trust falls from full at the first value to its least at the second.
_AGREEMENT = (-0.03, -0.10)
_SIZE = (1.6, 2.2)
_DOUBTED = 0.02
"""The least trust short of none. An honest site whose data is from another season can end up here."""
_DISTRUSTED_SIZE = 3
_TINY = 1e-9


class PoQ(Strategy):
    """A site keeps full quality unless it persistently pulls far harder than the majority, or against it.

    Honest sites differ, so quality is not proportional to agreement. Near the optimum they even pull
    against each other; but by then updates are short, and count little beside the early ones.
    """

    decay: float = Field(0.9, gt=0, lt=1)
    """Eq 2's eta: how much a round counts beside the next."""
    indirect: float = Field(0.3, ge=0, le=1)
    """Eq 1's lambda: the share of the others' opinions."""

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        here = [evidence.members.index(site) for site in evidence.sites]
        pairs = np.ix_(here, here)
        anchor = evidence.sites.index(evidence.anchor) if evidence.anchor in evidence.sites else None
        (products, rounds), standing = _recall(state, evidence.members)

        # Eq 2, over the rounds that each pair has shared.
        products[pairs] = self.decay * products[pairs] + evidence.gram
        rounds[pairs] = self.decay * rounds[pairs] + 1
        usual = products[pairs] / rounds[pairs]
        norms = _norms(usual, evidence.bound)
        agreement = _granted(final_quality((usual / np.outer(norms, norms)).clip(-1, 1), self.indirect), anchor)
        size = norms / _typical(norms, anchor)
        trust = (_ramp(agreement, *_AGREEMENT) * _ramp(size, *_SIZE)).clip(_DOUBTED) * (size < _DISTRUSTED_SIZE)
        if len(here) < 3:  # no majority can tell which of two is the odd one
            trust[:] = 1

        standing = 1 - self.decay * (1 - standing)
        standing *= [1 - evidence.last_vetoed.get(site, 0) for site in evidence.members]
        # Nobody can open an unusually long update to clip it, but a lower weight does the same.
        now = _norms(evidence.gram, evidence.bound)
        quality = (
            trust
            * standing[here].clip(_DOUBTED)
            * np.minimum(1, _SIZE[0] * max(_typical(now, anchor), _typical(norms, anchor)) / now)
        )
        state = {
            "members": evidence.members,
            "history": [products.tolist(), rounds.tolist()],
            "standing": standing.tolist(),
        }
        return state, dict(zip(evidence.sites, quality.tolist(), strict=True))


def _recall(state: State, members: list[str]) -> tuple[Floats, Floats]:
    """The history and the standing of today's members. A new one starts with none and with full."""
    history, standing = np.zeros((2, len(members), len(members))), np.ones(len(members))
    if stayed := [site for site in state.get("members", []) if site in members]:
        now, then = ([names.index(site) for site in stayed] for names in (members, state["members"]))
        history[np.ix_([0, 1], now, now)] = np.array(state["history"])[np.ix_([0, 1], then, then)]
        standing[now] = np.array(state["standing"])[then]
    return history, standing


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
    granted: Floats = np.sort(ratings, axis=0)[-(len(ratings) // 2 + 1)] if anchor is None else ratings[anchor]
    return granted


def _norms(gram: Floats, bound: float) -> Floats:
    norms: Floats = np.sqrt(gram.diagonal().clip(_TINY * bound**2))
    return norms


def _typical(norms: Floats, anchor: int | None) -> float:
    """The norm that more than half the sites do not exceed; or the anchor's."""
    return float(np.sort(norms)[len(norms) // 2] if anchor is None else norms[anchor])


def _ramp(values: Floats, full: float, none: float) -> Floats:
    return ((values - none) / (full - none)).clip(0, 1)
