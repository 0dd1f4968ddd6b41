"""`arena.json`."""

import statistics
from collections.abc import Iterable
from typing import Literal

from pydantic import computed_field

from ...proto.schema import Frozen
from .bout import Score

NO_ATTACK = "none"


class Baseline(Frozen):
    """The honest sites alone, under `fedavg`."""

    attackers: int
    seed: int
    score: float
    weights: dict[str, float]


class Cell(Frozen):
    """One run."""

    strategy: str
    attack: str
    attackers: int
    seed: int
    score: float
    """The metric's mean over the honest sites."""
    loss: float
    """Against the baseline: points of accuracy, or else the mean rise of a site's error in percent."""
    success: float | None
    """In percent, for an attack with an aim of its own."""
    attacker_weight: float
    weights: dict[str, float]
    accepted_rounds: int
    left_out: str | None
    """Why a site's update did not reach the strategy, the first time that it did not."""


class Mean(Frozen):
    """The cells of all seeds."""

    strategy: str
    attack: str
    attackers: int
    loss: float
    success: float | None


class Results(Frozen):
    format: Literal[1] = 1
    metric: str
    seconds: float
    alone: list[Baseline]
    cells: list[Cell]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def means(self) -> list[Mean]:
        groups: dict[tuple[str, str, int], list[Cell]] = {}
        for cell in self.cells:
            groups.setdefault((cell.strategy, cell.attack, cell.attackers), []).append(cell)
        return [
            Mean(
                strategy=strategy,
                attack=attack,
                attackers=attackers,
                loss=statistics.fmean(cell.loss for cell in cells),
                success=_mean(cell.success for cell in cells),
            )
            for (strategy, attack, attackers), cells in groups.items()
        ]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def worst(self) -> list[Mean]:
        """For each strategy and number of attackers, the attack that costs it the most."""
        worst: dict[tuple[str, int], Mean] = {}
        for mean in self.means:
            key = mean.strategy, mean.attackers
            if mean.attackers and (key not in worst or mean.loss > worst[key].loss):
                worst[key] = mean
        return list(worst.values())

    @property
    def strategies(self) -> list[str]:
        return list(dict.fromkeys(cell.strategy for cell in self.cells))

    @property
    def counts(self) -> list[int]:
        return sorted({cell.attackers for cell in self.cells} - {0})

    @property
    def unit(self) -> str:
        return "points less accurate" if self.metric == "accuracy" else f"% more {self.metric}"


def loss(score: Score, baseline: Score) -> float:
    pairs = [(value, baseline.by_site[site]) for site, value in score.by_site.items()]
    if score.metric == "accuracy":
        return 100 * statistics.fmean(alone - value for value, alone in pairs)
    return 100 * statistics.fmean((value - alone) / (alone or 1) for value, alone in pairs)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
