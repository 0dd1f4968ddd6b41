"""Training some of a network's units: a site's round, and its local units once the rounds are over."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from ..base import Turn
from ..rows import Rows
from . import optimisers
from .network import Network
from .optimisers import Pull, Squares
from .options import TabularOptions
from .squares import Fit

_STEPS = {"lm": 1, "br": 1, "scg": 15, "adam": 100}
"""How many of each optimiser's steps do about as much."""
_ALONE, _LOCAL_STEPS = 4, 40
_RATE = 0.03
_IMAGINED = 4096
_FIRST_WEIGHT, _GROWTH = 0.3, 30
"""Rehearsal grows over a run: at first the sites need to get far, and at last to agree."""
_PULL = {True: 3e-5, False: 3e-3}
"""For each unit of rehearsal: what holds the weights on which the imagined rows have no grip. An output without a
sigmoid is steeper, and needs more."""
_LEAST_SQUARE = {True: 4.0, False: 0.3}
"""The weights' variance is taken to be at least this, or a decay would keep young ones from growing."""
_JUDGED_ROWS = 4096


@dataclass
class Rehearsed:
    """A site's rows, and imagined ones on which the model is to answer as it did.

    Left alone, an optimiser this strong fits one site's conditions within a round, and forgets the others'.
    """

    own: Fit
    imagined: Fit
    weight: float
    rows: int
    residuals: int
    _bend: Tensor | None = None

    def slope(self, weights: Tensor, rows: Tensor | None = None) -> tuple[float, Tensor]:
        loss, gradient = self.own.slope(weights, rows)
        some = None if rows is None else torch.randint_like(rows, self.imagined.rows)
        other_loss, other_gradient = self.imagined.slope(weights, some)
        return loss + self.weight * other_loss, gradient + self.weight * other_gradient

    def curvature(self, weights: Tensor) -> Tensor:
        if self._bend is None:  # it changes little within a round
            self._bend = self.weight * self.imagined.curvature(weights)
        return self.own.curvature(weights) + self._bend


class Units:
    """Those hidden units and the outputs' biases, as one vector. The other units stay as they are."""

    def __init__(self, network: Network, first: int, end: int) -> None:
        self._network, self._units, self._count = network, slice(first, end), end - first
        self._others = [slice(0, first), slice(end, None)]

    def fit(self, inputs: Tensor, targets: Tensor) -> Fit:
        network = self._network
        before, after = (network.sums(inputs, units) - network.bias.float() for units in self._others)
        return Fit(inputs, targets, before + after, units=self._count, squashed=network.squashed)

    def fit_rows(self, rows: Rows) -> Fit:
        return self.fit(self._network.inputs(rows.features).float(), self._network.targets(rows.labels))

    def decay(self, *parts: Rows) -> float:
        """The errors' variance over the weights', as a Bayesian would have it. Errors on rows that it has not seen
        count, so that a network that starts to learn by heart is held the harder."""
        weights, fits = self.read(), [self.fit_rows(part.thinned(_JUDGED_ROWS)) for part in parts if len(part)]
        noise = max(2 * fit.loss(weights) * fit.rows / fit.residuals for fit in fits)
        return noise / max(_LEAST_SQUARE[self._network.squashed], float(weights.square().mean()))

    def read(self) -> Tensor:
        network = self._network
        outer = torch.vstack([network.outer[self._units], network.bias])
        return torch.cat([network.inner[self._units].flatten(), outer.T.flatten()])

    def write(self, fit: Fit, weights: Tensor) -> None:
        network, (inner, outer) = self._network, fit.split(weights)
        network.inner[self._units], network.outer[self._units], network.bias[:] = inner, outer[:, :-1].T, outer[:, -1]


@torch.no_grad()
def train_round(network: Network, rows: Rows, validation: Rows, options: TabularOptions, turn: Turn) -> None:
    units = Units(network, 0, turn.width or len(network.inner))
    own, start = units.fit_rows(rows), units.read()
    problem: Squares = own
    if weight := options.rehearsal * _FIRST_WEIGHT * _GROWTH**turn.start * (turn.sites > 1):
        answers = network.sums(inputs := network.imagined(_IMAGINED))
        imagined = units.fit(inputs, answers.sigmoid() if network.squashed else answers)
        problem = Rehearsed(own, imagined, weight, own.rows, own.residuals * turn.sites)
    pull = Pull(_PULL[network.squashed] * weight + turn.proximal, start)
    steps = options.steps * (1 if turn.sites > 1 else _ALONE)
    decay = units.decay(rows, validation) * options.weight_decay / (turn.sites * (turn.typical_size or len(rows)))
    (trained,) = deque(descend(problem, start, pull, decay, options.optimizer, steps, turn), 1) or [start]
    units.write(own, trained)


@torch.no_grad()
def train_local_units(network: Network, first: int, rows: Rows, validation: Rows, options: TabularOptions) -> None:
    """The units from `first` on learn what the shared ones leave. The best step on the validation rows counts."""
    units = Units(network, first, len(network.inner))
    own, judge, start = units.fit_rows(rows), units.fit_rows(validation or rows), units.read()
    decay = units.decay(rows, validation) * options.weight_decay / len(rows)
    steps = descend(own, start, Pull(), decay, options.optimizer, _LOCAL_STEPS, Turn(0, 1))
    tried = [start, *islice(steps, 0, None, _STEPS[options.optimizer])]
    units.write(own, min(tried, key=judge.loss))


def descend(
    problem: Squares, start: Tensor, pull: Pull, decay: float, optimizer: str, steps: int, turn: Turn
) -> Iterator[Tensor]:
    """The weights after each step of the optimiser of that name. `br` sets its own decay."""
    count, decaying = steps * _STEPS[optimizer], pull.with_decay(decay)
    if optimizer == "adam":
        shares = (turn.start + (turn.end - turn.start) * step / count for step in range(count))
        return optimisers.adam(problem, start, decaying, (_RATE * (1 + math.cos(math.pi * at)) / 2 for at in shares))
    if optimizer == "br":
        return islice(optimisers.bayesian_regularisation(problem, start, pull), count)
    method = optimisers.levenberg_marquardt if optimizer == "lm" else optimisers.scaled_conjugate_gradient
    return islice(method(problem, start, decaying), count)
