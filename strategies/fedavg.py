"""Strategies `fedavg` and `fedprox`."""

from pydantic import Field

from .base import Evidence, State, Strategy, Weights


class FedAvg(Strategy):
    """Weight by the number of examples that a site claims. It is the baseline, and defends against nothing."""

    needs_products = False

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        return state, {site: evidence.claimed_examples[site] for site in evidence.sites}

    def explain(self, state: State, evidence: Evidence) -> dict[str, str]:
        claims = evidence.claimed_examples
        return {site: f"It claims {claims[site]:,} of the {sum(claims.values()):,} examples." for site in claims}


class FedProx(FedAvg):
    """FedAvg, with each site's training pulled back to the shared model (Li et al., 2020)."""

    mu: float = Field(0.01, ge=0, description="The weight of the proximal term.")

    @property
    def proximal(self) -> float:
        return self.mu
