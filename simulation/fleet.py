"""Paper 3's Markov decision process (eqs 15 to 19): sites of unequal speed and news, in asynchronous rounds."""

import math
import statistics
from typing import Any

import gymnasium
import numpy as np

from ..crypto.fixed import Floats
from ..strategies import Pace, Reputation, selection

_FEWEST, _ROUNDS = 3, 30
_JUDGED_FLEETS, _JUDGING_SEED = 60, 2**32 + 1000
"""The seed lies past those that a training may have."""


class Fleet(gymnasium.Env[Floats, np.int64]):
    """A step decides on one idle site, so that one policy serves any number of sites."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(0, 4, [selection.FEATURES], np.float64)

    def __init__(self, spread: float, cost: float) -> None:
        self._spread, self._cost = spread, cost
        self._asked = ""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        random, deviation = self.np_random, math.log(self._spread) / 2
        count = int(random.integers(5, 21))
        compute, link = random.lognormal(0, deviation, (2, count)) * [[1], [random.uniform(0.02, 0.5)]]
        news = random.lognormal(0, 0.4, count)
        self._sites = dict(
            zip(map(str, range(count)), np.transpose([compute, link, news / np.median(news)]).tolist(), strict=True)
        )
        self._unit = float(np.median(compute + link))
        self._heard, self._ends = dict.fromkeys(self._sites, 0), dict[str, float]()
        self._now, self.round = 0.0, 0
        self.close_round([])
        return self._ask(), {}

    def step(self, action: np.int64) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if not action:
            self._resting.append(self._asked)
        if following := next(self._questions, None):
            self._asked, features = following
            return features, 0, False, False, {}
        least = selection.fewest_training(self.paces, _FEWEST)
        reward = self.close_round(selection.spared(self.paces, self._resting, least))
        return self._ask(), reward, False, self.round > _ROUNDS, {}

    def close_round(self, resting: list[str]) -> float:
        """Set the other idle sites to train, and go on until three have finished. Returns eq 17's reward.

        That is the reputation that the selected sites stand to gain, less their mean cost. A site has more news the
        longer it has been quiet, and a slow one's will be stale.
        """
        selected = {site: own for site, own in self._sites.items() if site not in (*self._ends, *resting)}
        costs = {site: (compute + link) / self._unit for site, (compute, link, _) in selected.items()}
        gains = [
            news * (1 - 0.6 ** (1 + self.round - self._heard[site])) / math.sqrt(max(1, costs[site]))
            for site, (_, _, news) in selected.items()
        ]
        self._ends |= {site: self._now + cost for site, cost in costs.items()}
        self._now, self.round = sorted(self._ends.values())[_FEWEST - 1], self.round + 1
        self._heard |= {site: self.round for site, end in self._ends.items() if end <= self._now}
        self._ends = {site: end for site, end in self._ends.items() if end > self._now}
        self.paces = {
            site: Pace(
                compute, link, news, self.round - self._heard[site], True, site not in self._ends, site in resting
            )
            for site, (compute, link, news) in self._sites.items()
        }
        return (sum(gains) / _FEWEST - self._cost * statistics.fmean(costs.values())) if selected else 0

    def _ask(self) -> Floats:
        self._resting: list[str] = []
        self._questions = selection.questions(self.paces, self._resting)
        self._asked, features = next(self._questions)
        return features


def mean_reward(strategy: Reputation, spread: float, cost: float) -> float:
    fleet, rewards = Fleet(spread, cost), []
    for number in range(_JUDGED_FLEETS):
        fleet.reset(seed=_JUDGING_SEED + number)
        rewards += [fleet.close_round(strategy.rest({}, fleet.paces, fleet.round, _FEWEST)) for _ in range(_ROUNDS)]
    return statistics.fmean(rewards)
