"""What the sites and the audit run in place of one of Flower's strategies, which they never import."""

from ..proto.config import Terms
from ..proto.errors import BractError
from .base import Evidence, State, Weights
from .fedavg import FedProx


class StandIn(FedProx):
    """It lets every update in. The server then hands them to Flower's strategy, whose result nobody can check."""

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        return state, dict.fromkeys(evidence.sites, 1.0)

    def explain(self, state: State, evidence: Evidence) -> dict[str, str]:
        return dict.fromkeys(evidence.sites, "Flower's strategy gives no weights, so this share is only nominal.")

    def check(self, terms: Terms) -> None:
        if terms.encryption != "none":
            raise BractError(
                f"Flower's strategy {terms.strategy.name!r} must read the updates, so it cannot run under CKKS.",
                'Set encryption = "none", which lets the server read them, or choose a strategy from `bract list`.',
            )
