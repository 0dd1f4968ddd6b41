"""What a strategy sees, and what it gives back."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from ..crypto.fixed import Floats
from ..proto.records import Vote
from ..proto.schema import Options

State = dict[str, Any]
"""Plain data. It is empty in the first round."""
Weights = dict[str, float]
"""By site, on any scale. Zero, or no weight, marks a site as distrusted."""


@dataclass(frozen=True)
class Evidence:
    """All that is known about a round's updates."""

    round: int
    members: list[str]
    anchor: str | None
    sites: list[str]
    """Those whose update is in the round and within its bound."""
    gram: Floats
    """The updates' inner products in the order of `sites`. Empty unless the strategy needs them."""
    bound: float
    """The norm that the updates were clipped to."""
    claimed_examples: dict[str, int]
    last_votes: dict[str, Vote]
    last_vetoed: Weights
    """Each site's share of the last round's sum, if that was vetoed."""


class Strategy(Options):
    """A pure rule. Its fields are its options."""

    version: ClassVar[int] = 1
    """Goes up whenever the same evidence would give other weights, so that an audit replays the right rule."""
    needs_products: ClassVar[bool] = True

    @abstractmethod
    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        """The next state and this round's weights. It must not change `state`."""

    def select(self, state: State, sites: list[str]) -> list[str]:
        """Which of `sites` train in the next round."""
        return sites
