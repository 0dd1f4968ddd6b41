"""Strategy `fedavg`."""

from .base import Evidence, State, Strategy, Weights


class FedAvg(Strategy):
    """Weight by the number of examples that a site claims. It is the baseline, and defends against nothing."""

    needs_products = False

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        return state, {site: evidence.claimed_examples[site] for site in evidence.sites}
