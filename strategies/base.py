"""What a strategy sees, and what it gives back."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..crypto.fixed import Floats
from ..proto.config import Terms
from ..proto.records import Vote
from ..proto.schema import Options

State = dict[str, Any]
"""Plain data, such as JSON holds. It is empty in the first round."""
Weights = dict[str, float]
"""By site, on any scale. Zero, or no weight, marks a site as distrusted."""


@dataclass(frozen=True)
class Evidence:
    """All that is known about a round's updates. Arrays are in the order of `sites`."""

    round: int
    rounds: int
    members: list[str]
    sites: list[str]
    """Those whose update is in the round and within its bound."""
    gram: Floats
    """The updates' inner products. Empty unless the strategy needs them."""
    bound: float
    """The norm that the updates were clipped to."""
    claimed_examples: dict[str, int]
    progress: Floats | None = None
    """How far each update goes in the direction from the first model to this one, if the strategy needs that.

    It is None in the first round, and in one where the site that should have supplied the direction did not.
    """
    anchor: str | None = None
    last_votes: dict[str, Vote] = field(default_factory=dict)
    last_vetoed: Weights = field(default_factory=dict)
    """Each site's share of the last round's sum, if that was vetoed."""
    tested: dict[str, dict[str, float]] = field(default_factory=dict)
    """Under open scoring, `tested[a][b]` is the error that a claims for b's model on its own validation data."""
    staleness: dict[str, int] = field(default_factory=dict)
    """How many rounds old the model is that each site claims to have trained from. 0 unless the run is asynchronous."""

    @property
    def norms(self) -> Floats:
        """The updates' lengths. None is under a 30,000th of the bound, so it is safe to divide by them."""
        norms: Floats = np.sqrt(self._squares.clip(1e-9 * self.bound**2))
        return norms

    @property
    def cosines(self) -> Floats:
        return (self.gram / np.outer(self.norms, self.norms)).clip(-1, 1)

    @property
    def distances(self) -> Floats:
        """The Euclidean distance between each two updates."""
        squares = self._squares
        distances: Floats = np.sqrt((squares[:, None] + squares - 2 * self.gram).clip(0))
        return distances

    @property
    def errors(self) -> Floats:
        """`tested` by the place of a and of b, with NaN for none."""
        return np.array([[self.tested.get(a, {}).get(b, np.nan) for b in self.sites] for a in self.sites])

    @property
    def _squares(self) -> Floats:
        if len(self.gram) != len(self.sites):
            raise ValueError("there are no inner products, since the strategy has needs_products = False")
        return self.gram.diagonal()

    def by_site(self, values: Floats) -> Weights:
        return dict(zip(self.sites, map(float, values), strict=True))


class Strategy(Options):
    """A pure rule. Its fields are its options."""

    version: ClassVar[int] = 1
    """A built-in strategy's goes up whenever the same evidence would give other weights."""
    needs_products: ClassVar[bool] = True
    needs_progress: ClassVar[bool] = False

    @abstractmethod
    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        """The next state and this round's weights. It must not change `state`."""

    def explain(self, state: State, evidence: Evidence) -> dict[str, str]:
        """For the report: by site, in a sentence, why `weigh` gives it that weight."""
        return {}

    def select(self, state: State, sites: list[str], round: int) -> list[str]:
        """Which of `sites` train in this round."""
        return sites

    def check(self, terms: Terms) -> None:
        """Raise `BractError` if the strategy cannot work under these terms."""

    @property
    def proximal(self) -> float:
        """How hard a site's training is pulled back to the shared model: FedProx's mu."""
        return 0.0
