"""Where each member stands in an asynchronous run, in which a round shows only a few."""

import statistics
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from . import rules
from .base import Evidence, State, Weights
from .panel import DOUBTED, ramp

_CHANGES = (-0.1, 0.5)
"""How far a round's change in error counts. The first rounds' great gains must buy no credit for later."""
_RECORD, _RECENCY, _RIDGE = 20, 0.85, 0.07
_HARMFUL, _FORGIVEN = 0.08, 0.03
"""The rise in error, beyond the majority's, that a site may cause; and how much of its mark fades in a round."""
_SLOWER = 2
"""A group's pull takes this much longer to show, so PoQ's limit on it rises as in a run so much longer."""


def majority(values: Iterable[float]) -> float:
    """What more than half reach. No minority can raise it past the highest of the rest."""
    return statistics.median_low([*values] or [0])


def turns_of(state: State, members: list[str]) -> dict[str, float]:
    """How often each has lately spoken."""
    return {site: state.get("turns", {}).get(site, 0.0) for site in members}


class Standing:
    """Each factor is by site, beside the majority's, and at most 1."""

    def __init__(self, state: State, evidence: Evidence) -> None:
        self._turns = turns = turns_of(state, evidence.members)
        pace = majority(turns.values())
        self.modesty = {site: min(1, (pace + 0.5) / (count + 0.5)) for site, count in turns.items()}

        self._heard = {site: known for site, known in state.get("heard", {}).items() if site in turns}
        staleness = {site: known["staleness"] for site, known in self._heard.items()}
        staleness |= {site: evidence.staleness.get(site, 0) for site in evidence.sites}
        usual = statistics.median_high(staleness.values())
        self.freshness = {site: min(1, (1 + usual) / (1 + each)) for site, each in staleness.items()}
        self._hear(evidence)
        self.everyone = self._with_the_absent(evidence)
        """The evidence as if every member's last update were in the round."""

        self._record, before = _record(state, evidence), state.get("marks", {})
        harms = _harms(self._record, evidence.members)
        # Only a share in another round can clear a site at once.
        lasting = {
            site: (1 - _FORGIVEN) * mark for site, mark in before.items() if not state["shares"].get(site, 0) > 0.05
        }
        self._marks = {site: max(harm, lasting.get(site, 0)) for site, harm in harms.items()}
        limit = _HARMFUL + statistics.median_high(self._marks.values())
        factors = ramp(np.array([*self._marks.values()]), limit, 1.5 * limit).clip(DOUBTED)
        self.harmlessness = dict(zip(self._marks, factors.tolist(), strict=True))

    def after(self, weights: Weights) -> State:
        fading, total = 1 - 1 / (3 * len(self._turns)), sum(sorted(weights.values())) or 1
        return {
            "heard": self._heard,
            "turns": {site: fading * count + (site in weights) for site, count in self._turns.items()},
            "record": self._record,
            "marks": self._marks,
            "shares": {site: weight / total for site, weight in weights.items()},
        }

    def _hear(self, evidence: Evidence) -> None:
        """Updates shrink as a run goes on, so a length is kept beside the typical one."""
        typical, cosines, norms = rules.typical_norm(evidence.bound), evidence.cosines, evidence.norms
        freshness = [self.freshness[site] for site in evidence.sites]
        onward = {} if evidence.progress is None else evidence.by_site(evidence.progress / norms)
        for index, site in enumerate(evidence.sites):
            before = self._heard.get(site, {"met": {}, "onward": 0.0})
            met = np.transpose([cosines[index], np.minimum(freshness[index], freshness)]).tolist()
            self._heard[site] = {
                "length": float(norms[index] / typical),
                "onward": onward.get(site, before["onward"]),
                "staleness": evidence.staleness.get(site, 0),
                "met": before["met"] | dict(zip(evidence.sites, met, strict=True)),
            }

    def _with_the_absent(self, evidence: Evidence) -> Evidence:
        """Two sites that have not met are taken to agree as usual.

        So in part is a stale update, since it leaves out what the others have agreed on meanwhile.
        """
        heard, sites = self._heard, [site for site in evidence.members if site in self._heard]
        cosines, freshness = np.transpose([[heard[a]["met"].get(b, [0, 0]) for b in sites] for a in sites])
        known = cosines[~np.eye(len(sites), dtype=bool) & (freshness > 0)]
        usual = np.median(known) if len(known) else 0
        cosines = np.where(freshness > 0, cosines + max(0, usual) * (1 - freshness), usual).clip(-1, 1)
        np.fill_diagonal(cosines, 1)
        norms = rules.typical_norm(evidence.bound) * np.array([heard[site]["length"] for site in sites])
        progress = None if evidence.progress is None else norms * [heard[site]["onward"] for site in sites]
        gram, rounds = cosines * np.outer(norms, norms), _SLOWER * evidence.rounds
        return replace(evidence, sites=sites, gram=gram, progress=progress, rounds=rounds)


def _record(state: State, evidence: Evidence) -> list[Any]:
    """The recent rounds' shares, each with the change in error that the majority of the voters found, or the anchor."""
    changes = [
        (vote.error_after - vote.error_before) / max(vote.error_before, rules.SMALL_ERROR)
        for site, vote in evidence.last_votes.items()
        if vote.error_after is not None and vote.error_before is not None and evidence.anchor in (None, site)
    ]
    last = [[state["shares"], float(np.clip(majority(changes), *_CHANGES))]] if changes and "shares" in state else []
    return [*state.get("record", []), *last][-_RECORD:]


def _harms(record: list[Any], members: list[str]) -> dict[str, float]:
    """The rise in error that each site alone would cause. Rounds differ in who is in them, so a regression tells."""
    if not record:
        return dict.fromkeys(members, 0.0)
    recency = _RECENCY ** np.arange(len(record))[::-1]
    shares = np.array([[each.get(site, 0) for site in members] for each, _ in record]) * recency[:, None]
    fitted = np.linalg.solve(shares @ shares.T + _RIDGE * np.eye(len(record)), recency * [rise for _, rise in record])
    return dict(zip(members, (fitted @ shares).clip(0).tolist(), strict=True))
