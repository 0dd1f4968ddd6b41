"""Strategy `reputation`: paper 3's asynchronous rounds, under paper 1's proof of quality."""

import math

import numpy as np
from pydantic import Field

from ..crypto.fixed import Floats
from . import selection
from .asynchronous import Asynchronous, Pace, Waiting
from .base import Evidence, State, Weights
from .panel import DOUBTED
from .poq import CLEAR, PoQ
from .quality import granted
from .rules import SMALL_ERROR
from .selection import Policy, Selection
from .standing import Standing, majority, turns_of

_LEAD = 2
"""How many updates a site can be ahead of the majority, and still count towards the three."""
_PATIENCE = 1.25
"""How long the majority is given, in its usual times."""
_DISTRUSTED = 0.1
_FEWEST = 3


class Reputation(Asynchronous):
    """Asynchronous: a site speaks when its reputation has moved, and a round opens as soon as three have.

    Two of three can be attackers who are a small minority of the members. So a round's updates are judged beside
    the last of every member, and a site that speaks more often than the majority is discounted for it.
    """

    needs_progress = True

    discount: float = Field(0.5, ge=0, le=1, description="An update that is s rounds stale counts (1 + s)^-discount.")
    selection: Selection = Field("all", description="Which sites train.")
    share: float = Field(0.6, gt=0, le=1, description='The share of sites that train under "random" and "fastest".')
    policy: Policy | None = Field(None, description='For "learnt": one from `bract policy`. Default: Bract\'s own.')
    mu: float = Field(0.0, ge=0, description="How hard a pass is pulled back to its start, as in FedProx.")

    @property
    def proximal(self) -> float:
        return self.mu

    def is_due(self, state: State, waiting: Waiting) -> bool:
        """Sites that draw ahead of the majority must give it the time to come, as must the first that come at all."""
        turns, trusted = turns_of(state, waiting.members), waiting.trusted
        pace = majority(turns.values())
        if waiting.round > 1 and sum(turns[site] <= pace + _LEAD for site in trusted) >= waiting.fewest:
            return True
        keeps_pace = waiting.round > 1 and majority(turns[site] + (site in trusted) for site in turns) > pace + 0.9
        has_majority = 2 * len(waiting.sites) > len(waiting.members) and len(trusted) >= waiting.fewest
        return has_majority and (keeps_pace or waiting.seconds >= _PATIENCE * waiting.usual)

    def rest(self, state: State, paces: dict[str, Pace], round: int, fewest: int) -> list[str]:
        if self.selection == "all":
            return []
        least = selection.fewest_training(paces, fewest)
        if self.selection == "learnt":
            policy = self.policy or selection.shipped_policy()
            return selection.spared(paces, selection.by_policy(paces, policy.selects), least)
        order = selection.at_random(paces, round) if self.selection == "random" else selection.by_speed(paces)
        return selection.spared(paces, order, max(least, math.ceil(self.share * len(paces))))

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        standing = Standing(state, evidence)
        defence, trust = PoQ().weigh(state.get("poq", {}), standing.everyone)
        trust = {site: each * standing.harmlessness[site] for site, each in trust.items()}
        # With enough others in good standing, a doubted site need not be let in to make up a sum.
        least = 0 if sum(each >= _DISTRUSTED for each in trust.values()) >= _FEWEST else DOUBTED
        weights = {
            site: trust[site] * factor if trust[site] >= _DISTRUSTED else least * (trust[site] > 0)
            for site, factor in evidence.by_site(np.prod(self._factors(standing, evidence), axis=0)).items()
        }
        return standing.after(weights) | {"poq": defence}, weights

    def explain(self, state: State, evidence: Evidence) -> dict[str, str]:
        standing = Standing(state, evidence)
        findings = PoQ().explain(state.get("poq", {}), standing.everyone)

        def sentences(site: str, *factors: float) -> str:
            causes = [
                "The rounds that it had a share in made the model worse",
                "Its reputation with the other sites is below the majority's",
                f"Its update is stale, from the model of round {evidence.round - 1 - evidence.staleness.get(site, 0)}",
                "It speaks more often than the majority",
            ]
            costs = zip(causes, (standing.harmlessness[site], *factors), strict=True)
            said = [f"{cause}, which costs {1 - factor:.0%}." for cause, factor in costs if factor < 0.995]
            return " ".join([*([] if said and findings[site] == CLEAR else [findings[site]]), *said])

        columns = np.transpose(self._factors(standing, evidence)).tolist()
        return {site: sentences(site, *column) for site, column in zip(evidence.sites, columns, strict=True)}

    def _factors(self, standing: Standing, evidence: Evidence) -> list[Floats]:
        """By site: its reputation, and the discounts for staleness and for speaking often.

        Each is beside the majority's and at most 1, so that being faster or more alike than that gains nothing.
        """
        everyone = standing.everyone
        dissimilar = self.psi[2] * (everyone.distances / np.add.outer(everyone.norms, everyone.norms)).clip(0, 1)
        if evidence.tested:  # the error of each site's model on each other's data, beside the median one's there
            errors = everyone.errors
            usual = np.array([[np.median([*evidence.tested.get(a, {}).values()] or [np.nan])] for a in everyone.sites])
            dissimilar += self.psi[0] * np.nan_to_num((errors - usual) / (errors + usual).clip(2 * SMALL_ERROR)).clip(0)
        reputations = everyone.by_site(granted(1 - dissimilar).clip(_DISTRUSTED, 1))
        reputable = majority(reputations.values())
        return [
            np.array([min(1, reputations[site] / reputable) for site in evidence.sites]),
            np.array([standing.freshness[site] ** self.discount for site in evidence.sites]),
            np.array([standing.modesty[site] for site in evidence.sites]),
        ]
