"""Paper 5's three optimisers, and Adam, for any sum of squares.

Each yields the weights after every step, and ends when it can get no lower.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

_LEAST_DAMPING, _FIRST_DAMPING, _MOST_DAMPING = 1e-12, 1e-4, 1e6
_BATCH = 256


class Squares(Protocol):
    """Half the sum of squared residuals, over the number of rows."""

    @property
    def rows(self) -> int: ...

    @property
    def residuals(self) -> int: ...

    def slope(self, weights: Tensor, rows: Tensor | None = None) -> tuple[float, Tensor]:
        """The loss and its gradient, on all rows or on those."""

    def curvature(self, weights: Tensor) -> Tensor:
        """JᵀJ, over the number of rows."""


@dataclass(frozen=True)
class Pull:
    """A term `strength` / 2 * |weights - `centre`|² beside the loss."""

    strength: float = 0
    centre: Tensor | float = 0

    def loss(self, weights: Tensor) -> float:
        return self.strength / 2 * float((weights - self.centre).square().sum())

    def gradient(self, weights: Tensor) -> Tensor:
        return self.strength * (weights - self.centre)

    def with_decay(self, decay: float) -> "Pull":
        """This pull and one to zero are a single pull, but for a constant."""
        return Pull(total, self.centre * (self.strength / total)) if (total := self.strength + decay) else self


def levenberg_marquardt(
    problem: Squares, weights: Tensor, pull: Pull, decay: Callable[[Tensor, float, Tensor], float] | None = None
) -> Iterator[Tensor]:
    """With Nielsen's rule for the damping (1999). `decay` sets a weight decay anew before each step."""
    damping, eye = _FIRST_DAMPING, torch.eye(len(weights), dtype=weights.dtype, device=weights.device)
    loss, gradient = problem.slope(weights)
    while True:
        curvature, growth = problem.curvature(weights), 2.0
        term = pull.with_decay(decay(weights, loss, curvature)) if decay else pull
        before, downhill = loss + term.loss(weights), -gradient - term.gradient(weights)
        while True:
            factor, failed = torch.linalg.cholesky_ex(curvature + (term.strength + damping) * eye)
            if not failed:
                step = torch.cholesky_solve(downhill[:, None], factor)[:, 0]
                loss, gradient = problem.slope(weights + step)
                if (gain := before - loss - term.loss(weights + step)) > 0:
                    break
            if (damping := damping * growth) > _MOST_DAMPING:
                return
            growth *= 2
        foreseen = float(step @ (downhill + damping * step)) / 2
        damping = max(_LEAST_DAMPING, damping * max(1 / 3, 1 - (2 * gain / max(foreseen, gain) - 1) ** 3))
        yield (weights := weights + step)


def bayesian_regularisation(problem: Squares, weights: Tensor, pull: Pull) -> Iterator[Tensor]:
    """Levenberg-Marquardt under the weight decay that the data give the most evidence for."""
    return levenberg_marquardt(problem, weights, pull, lambda *here: evidence(problem, *here)[0])


def evidence(problem: Squares, weights: Tensor, loss: float, curvature: Tensor) -> tuple[float, float]:
    """MacKay's weight decay (1992), alpha over beta, and the effective number of parameters under it."""
    spectrum, length = torch.linalg.eigvalsh(curvature).clamp(min=0).cpu(), float(weights @ weights)
    effective = decay = 0.0
    for _ in range(20 * bool(length)):
        effective = min(float((spectrum / (spectrum + max(decay, _LEAST_DAMPING))).sum()), problem.residuals - 0.5)
        decay = effective / length * 2 * loss / (problem.residuals - effective)
    return decay, effective


def scaled_conjugate_gradient(problem: Squares, weights: Tensor, pull: Pull) -> Iterator[Tensor]:
    """Møller (1993): no line search, since a second gradient gives the curvature along the direction."""

    def slope(at: Tensor) -> tuple[float, Tensor]:
        loss, gradient = problem.slope(at)
        return loss + pull.loss(at), gradient + pull.gradient(at)

    loss, gradient = slope(weights)
    direction, damping, steps = -gradient, 1e-7, 0
    while (square := float(direction @ direction)) > 0:
        reach, descent = 1e-2 / math.sqrt(square), -float(direction @ gradient)
        bend = float(direction @ (slope(weights + reach * direction)[1] - gradient)) / reach
        while True:
            if bend + damping * square <= 0:
                damping = -2 * bend / square
            size = descent / (bend + damping * square)
            after, next_gradient = slope(weights + size * direction)
            fit = 2 * (loss - after) / (size * descent or math.inf)
            if not fit >= 0.25:
                damping += (bend / square + damping) * min(1 - fit, 10)
            elif fit >= 0.75:
                damping = max(_LEAST_DAMPING, damping / 4)
            if fit > 0:
                break
            if not damping <= _MOST_DAMPING:
                return
        yield (weights := weights + size * direction)
        steps += 1
        kept = float(next_gradient @ (next_gradient - gradient)) / descent if steps % len(weights) else 0
        loss, gradient, direction = after, next_gradient, kept * direction - next_gradient


def adam(problem: Squares, weights: Tensor, pull: Pull, rates: Iterator[float]) -> Iterator[Tensor]:
    """On random batches, with a step for each rate."""
    optimizer = torch.optim.Adam([weights := weights.clone()], fused=True)
    for optimizer.param_groups[0]["lr"] in rates:
        rows = torch.randint(problem.rows, [_BATCH]).to(weights.device) if problem.rows > _BATCH else None
        weights.grad = problem.slope(weights, rows)[1] + pull.gradient(weights)
        optimizer.step()
        yield weights.clone()
