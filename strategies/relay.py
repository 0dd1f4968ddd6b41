"""Strategy `relay`."""

from ..proto.config import Terms
from ..proto.errors import BractError
from .base import Evidence, State, Strategy, Weights


class Relay(Strategy):
    """One site a round carries on from the last, and its peers test the result and can veto it (paper 1, 3.2)."""

    needs_products = False

    def select(self, state: State, sites: list[str], round: int) -> list[str]:
        return [sorted(sites)[(round - 1) % len(sites)]]

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        return state, dict.fromkeys(evidence.sites, 1.0)

    def explain(self, state: State, evidence: Evidence) -> dict[str, str]:
        return dict.fromkeys(evidence.sites, "It was its turn.")

    def check(self, terms: Terms) -> None:
        if terms.scoring != "open":
            raise BractError(
                "Strategy 'relay' shows each site's update to the other sites.",
                'If all members accept that, set scoring = "open".',
            )
