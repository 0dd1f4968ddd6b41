"""What an attack can do, and what a group of attackers is shown."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...clients.conduct import Conduct
from ...crypto.fixed import Floats

if TYPE_CHECKING:
    from torch import nn

    from ...tasks.base import Task


class Attack(Conduct):
    """A conduct that can have an aim besides a worse model."""

    def success(self, task: "Task[Any]", model: "nn.Module", unattacked: "nn.Module", data: Any) -> float | None:
        """How far it has reached that aim on an honest site's test data, from 0 to 1."""
        return None


@dataclass(frozen=True)
class Scene:
    """A round, as attackers who see everything have it. An array has a row a site."""

    round: int
    honest: Floats
    """The honest sites' updates."""
    own: Floats
    """The updates that the attackers' training gave."""
    heading: Floats
    """The direction from the first model to this one, of length 1, or 0 before it has moved."""
    random: np.random.Generator
    train: Callable[[Conduct], Floats]
    """The attackers' updates on the data that another conduct would give them."""
    error_after: Callable[[Floats], float | None]
    """The honest sites' mean validation error if the attackers sent these; None if the round would shut them out."""

    @property
    def mean(self) -> Floats:
        mean: Floats = self.honest.mean(axis=0)
        return mean

    @property
    def length(self) -> float:
        """That of the median honest update."""
        return float(np.median(np.linalg.norm(self.honest, axis=1)))


class Collusion(Attack, ABC):
    """Attackers who choose their updates together. Only the arena can show them the others'."""

    @abstractmethod
    def forge(self, scene: Scene) -> Floats:
        """An update for each attacker, or one for all."""
