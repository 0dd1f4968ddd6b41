"""Strategy `poq`: paper 1's proof of quality, read from inner products."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from ..crypto.fixed import Floats
from .base import Evidence, State, Strategy, Weights
from .panel import DOUBTED, Panel, ramp
from .quality import History, final_quality, granted

# Trust falls from full at the first value to none at the second.
_LONG = (2.3, 3.0)
_SHORT = (0.3, 0.1)
_AGREEMENT = (-0.03, -0.10)
_TESTED = (1.5, 2.0)

CLEAR = "Nothing counts against it, so it has full quality."
_CLIP = 1.6
_RECENT, _MIDDLING = 0.6, 0.8
"""The decays of what must show within a round or two, and within five or so."""
_FORGIVEN = 0.1
"""How much of a veto's mark fades in a round."""
_ONWARD = 0.04
"""The cosine with the heading from which a site counts as carrying the progress on."""


@dataclass(frozen=True)
class _Check:
    trust: Floats
    finding: str
    """What the report says of a site that lost trust by it, with `figure` filled in."""
    figure: Floats


class PoQ(Strategy):
    """Full quality, unless a site pulls far harder than the majority, against it, or with a small group.

    Honest sites differ, so quality is not proportional to agreement. Near the optimum they even pull
    against each other; but by then updates are short, and count little beside the early ones.
    """

    version = 2
    needs_progress = True

    decay: float = Field(0.97, gt=0, lt=1, description="Eq 2's eta: how much a round counts beside the next.")
    indirect: float = Field(0.3, ge=0, le=1, description="Eq 1's lambda: the share of the others' opinions.")

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        state, checks = self._assess(state, evidence)
        return state, evidence.by_site(_trust(checks))

    def explain(self, state: State, evidence: Evidence) -> dict[str, str]:
        checks = self._assess(state, evidence)[1]

        def findings(index: int) -> str:
            left, said = 1.0, list[str]()
            for check in sorted(checks, key=lambda check: check.trust[index]):
                if (trust := check.trust[index]) < 0.995 and left > DOUBTED:
                    finding = check.finding.format(check.figure[index])
                    said.append(f"{finding}, which costs {1 - trust:.0%} of {'the rest' if said else 'its quality'}.")
                    left *= trust
            return " ".join(said) or CLEAR

        return {site: findings(index) for index, site in enumerate(evidence.sites)}

    def _assess(self, state: State, evidence: Evidence) -> tuple[State, list[_Check]]:
        sites, history = evidence.sites, History(state, evidence)
        standing, (onward, turned) = _standing(state, evidence), _turncoats(state, evidence)
        vetoes = np.array([standing[site] for site in sites])
        loyal = np.array([DOUBTED if site in turned else 1 for site in sites])
        compared = self._compare(evidence, history, loyal)
        checks = [_Check(vetoes.clip(DOUBTED), "It had a share in a vetoed round", vetoes)]
        if len(sites) > 2:  # no majority can tell which of two is the odd one
            checks += [*compared, *([self._test(evidence, history)] if evidence.tested else [])]
        return history.state | {"standing": standing, "onward": onward, "turned": turned}, checks

    def _compare(self, evidence: Evidence, history: History, loyal: Floats) -> list[_Check]:
        plain, now = Panel.plain(evidence), evidence.norms
        products = np.where(np.eye(len(now)), 1, evidence.cosines) * np.outer(now, now)
        lasting, middling = history.mean("lasting", products, self.decay), history.mean("middling", products, _MIDDLING)
        recent = history.mean("recent", products / plain.typical(now) ** 2, _RECENT)
        if len(now) < 3:
            return []
        lately, alike = np.sqrt(recent.diagonal()), _cosines(recent)
        everyone = plain.with_copies(alike)
        # An honest site that is left out pulls ever harder, so its length in the earlier rounds counts too.
        overall = np.sqrt(lately * np.sqrt(lasting.diagonal()))
        size = overall / plain.typical(overall)
        ordinary = everyone.heeding((ramp(size, *_LONG) * ramp(size, *_SHORT) * loyal).clip(DOUBTED))

        ratings = [final_quality(_cosines(means), self.indirect) for means in (lasting, middling)]
        judges = ordinary.best(ratings[0])
        agreement, of_late = map(judges.rate, ratings)
        agrees = ramp(agreement, *_AGREEMENT).clip(DOUBTED)

        # Only those who are left set the typical length, or a group of short updates would make the rest look long.
        size, lately, now = (norms / ordinary.heeding(agrees).typical(norms) for norms in (overall, lately, now))
        short = np.minimum(lately, now)
        checks = [
            _Check(ramp(size, *_LONG), "Its updates are {:.1f} times the typical length", size),
            _Check(ramp(short, *_SHORT).clip(DOUBTED), "Its updates are {:.2f} of the typical length", short),
            _Check(agrees, "Its updates go against the majority's (cosine {:.2f})", agreement),
            _Check(loyal, "It has turned round, and goes back on the progress that all sites were making", loyal),
        ]
        trust, progress = _trust(checks), (evidence.round - 1) / evidence.rounds
        return [
            *checks,
            _outsiders([agreement, of_late], judges, everyone.heeding(trust)),
            _groups(lately, alike, judges, everyone.heeding(trust.round()), progress),
            _Check(everyone.voices, "It is one of {:.0f} sites with all but the same updates", 1 / everyone.voices),
            # Nobody can open a long update to clip it, but a lower weight does the same.
            _Check(np.minimum(1, _CLIP / now), f"This update is scaled from {{:.1f}} to {_CLIP} typical lengths", now),
        ]

    def _test(self, evidence: Evidence, history: History) -> _Check:
        """The paper's own quality: the accuracy of a site's model on its peers' data."""
        plain, errors = Panel.plain(evidence), evidence.errors.clip(0, 2)
        direct = np.nan_to_num(history.mean("tested", 1 - errors, self.decay), nan=1)
        accuracy = granted(final_quality(direct, self.indirect)) if plain.anchor is None else direct[plain.anchor]
        worse = (1.01 - accuracy) / plain.typical(1.01 - accuracy)
        return _Check(
            ramp(worse, *_TESTED).clip(DOUBTED), "Peers find {:.1f} times the usual error in its model", worse
        )


def _outsiders(agreements: list[Floats], judges: Panel, trusted: Panel) -> _Check:
    """A site that agrees less than half as much as the judges may only be different, but so may an attacker seem.

    So about a sixth of the sites get the benefit of the doubt, and those who agree the most get it first.
    """
    margin = np.min([agreement - max(0, judges.mean(agreement)) / 2 for agreement in agreements], axis=0)
    doubt = ramp(margin, -0.06, 0)
    ahead = (doubt * trusted.voices) @ ramp(margin[:, None] - margin, 0.04, -0.04)
    room = np.clip(0.16 * max(10, len(margin)) + 0.5 - ahead, 0, 1)
    finding = "It has little in common with the majority (cosine {:.2f}), and only a few such sites are let in"
    return _Check((1 - doubt * (1 - room)).clip(DOUBTED), finding, np.min(agreements, axis=0))


def _groups(size: Floats, cosines: Floats, judges: Panel, trusted: Panel, progress: float) -> _Check:
    """Each site's largest inner product with another, beyond what their agreement with the majority explains.

    A group's pull, such as a backdoor, is learnt within a few rounds and then no longer shows. Left out, the group
    pulls ever harder beside the rest. So the limit starts low, while any majority makes as much progress, and rises.
    """
    agreement = judges.rate(cosines)
    expected = (agreement[:, None] + agreement - judges.mean(agreement)).clip(0)
    # The shorter of two counts, so that nobody can frame a site by sending a long update in its direction.
    lengths = np.minimum(np.outer(size, size), 1.2 * np.minimum.outer(size, size) ** 2)
    shared = ((cosines * lengths - expected) * (1 - judges.copying)).max(axis=1)
    limit = max(min(2.5, 0.1 + 12 * progress**1.5), trusted.lowest_for_majority(shared))
    finding = f"It shares a pull with another site that the majority lacks ({{:.2f}}, where {limit:.2f} passes)"
    return _Check(ramp(shared, limit, 1.2 * limit + 0.01).clip(DOUBTED), finding, shared)


def _turncoats(state: State, evidence: Evidence) -> tuple[dict[str, float], list[str]]:
    """Each site's recent cosine with the heading, and the sites that have suddenly turned against that.

    Once sites have stopped agreeing, a reversed update looks like any other beside theirs. In some tasks honest
    sites go back on the progress too, so this counts only where all have been carrying it on.
    """
    before = {site: value for site, value in state.get("onward", {}).items() if site in evidence.members}
    turned = [site for site in state.get("turned", []) if site in evidence.members]
    if evidence.progress is None:
        return before, turned
    now = evidence.by_site(evidence.progress / evidence.norms)
    onward = before | {site: _RECENT * before.get(site, value) + (1 - _RECENT) * value for site, value in now.items()}
    majority = now.get(evidence.anchor or "", sorted(now.values())[(len(now) - 1) // 2])
    turned = [site for site in turned if onward[site] < max(_ONWARD, majority / 2)]
    past = {site: before[site] for site in now if site in before and site not in turned}
    if min([majority, *past.values()]) > _ONWARD:
        turned += [site for site, value in past.items() if value > 0.1 and now[site] < -value / 2]
    return onward, sorted(turned)


def _standing(state: State, evidence: Evidence) -> dict[str, float]:
    """A veto lowers each contributor's by its share."""
    marks = {site: (1 - _FORGIVEN) * (1 - state.get("standing", {}).get(site, 1)) for site in evidence.members}
    return {site: (1 - mark) * (1 - evidence.last_vetoed.get(site, 0)) for site, mark in marks.items()}


def _trust(checks: list[_Check]) -> Floats:
    trust: Floats = np.prod([check.trust for check in checks], axis=0)
    return trust


def _cosines(products: Floats) -> Floats:
    norms = np.sqrt(products.diagonal())
    cosines: Floats = (products / np.outer(norms, norms)).clip(-1, 1)
    return cosines
