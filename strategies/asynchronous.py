"""What an asynchronous strategy sees besides the evidence, and what it decides besides the weights."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from ..proto.config import Count
from ..proto.records import Offer
from .base import State, Strategy


@dataclass(frozen=True)
class Waiting:
    """The offers for the next round."""

    round: int
    members: list[str]
    """Those who can train."""
    sites: list[str]
    """Those who have an offer standing, and are connected."""
    trusted: list[str]
    """Those of them whose last update was of use."""
    fewest: int
    """How many contributors a round should have."""
    seconds: float
    """Since the last round closed."""
    usual: float
    """The seconds in which more than half the members claim to train an update. Until so many have, the most."""


@dataclass(frozen=True)
class Pace:
    """A site's state (paper 3, eq 15). The figures are from its last update, and 0 before that."""

    compute: float
    """The seconds that it claims for a pass (eq 12)."""
    link: float
    """The seconds that the server measured for its upload (eq 13)."""
    moved: float
    """How far it claims that its reputation had moved (eq 11)."""
    quiet: int
    """For how many rounds it has not been heard."""
    is_trusted: bool
    is_idle: bool
    """Whether it has no update in the making or on offer. Only then can it rest."""
    has_rested: bool


def _shares(weights: tuple[float, ...]) -> tuple[float, ...]:
    if len(weights) != 3 or min(weights) < 0 or abs(sum(weights) - 1) > 0.011:
        raise ValueError("it needs three shares that add up to 1, such as [0.4, 0.2, 0.4].")
    return weights


class Asynchronous(Strategy):
    """Sites train at their own pace and offer their updates. A round takes in all that are on offer."""

    threshold: float = Field(0.5, ge=0, description="How far a site's reputation must move at first (eq 11).")
    silence: Count = Field(3, le=10_000, description="The most passes that a site trains without offering.")
    oldest: Count = Field(20, description="An update from a model more rounds old than this is refused.")
    psi: Annotated[tuple[float, ...], AfterValidator(_shares)] = Field(
        (0.4, 0.2, 0.4), description="The shares of the distances in error, in outputs and in parameters (eq 4)."
    )
    fusion: bool = Field(False, description="Whether each site keeps a model of its own (eq 7).")

    def speaks(self, offer: Offer, round: int, rounds: int) -> bool:
        """Whether a site makes this offer for `round` of `rounds`, though it could still train in silence.

        The threshold falls as the run goes on, since less and less counts as news. A site speaks at once for the
        first round, where the others are yet to be known, and for the last; and well before its update is too old.
        """
        staleness = offer.staleness(round)
        is_urgent = not offer.base or (staleness and round >= rounds) or 3 * staleness >= self.oldest
        has_news = offer.moved >= self.threshold * (1 - offer.base / rounds) ** 2
        return bool(is_urgent) or has_news

    def is_due(self, state: State, waiting: Waiting) -> bool:
        """Whether the server should open the round now."""
        return len(waiting.trusted) >= waiting.fewest

    def rest(self, state: State, paces: dict[str, Pace], round: int, fewest: int) -> list[str]:
        """Which of the idle sites do not train, until the round after `round` has closed."""
        return []
