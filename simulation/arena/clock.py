"""Time in an asynchronous run in one process. A pass takes about a second, times the site's slowdown."""

import heapq
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from ...clients.learner import Learner
from ...clients.trainer import Stint

ROUND = 0.2
"""The seconds that a round takes."""
_JITTER = 0.1


class Clock:
    def __init__(self, slowdowns: Mapping[str, float], seed: int) -> None:
        self.now, self.passes = 0.0, 0
        self._slowdowns, self._random, self._order = slowdowns, np.random.default_rng(seed), count()
        self._due: list[tuple[float, int, Future[Stint], Callable[[], Stint]]] = []
        self._spent: dict[str, float] = {}

    def schedule(self, learner: Learner, work: Callable[[Learner], Stint]) -> "Future[Stint]":
        name, future = learner.name, Future[Stint]()
        seconds = self._slowdowns.get(name, 1) * (1 + self._random.uniform(-_JITTER, _JITTER))

        def finish() -> Stint:
            stint = work(learner)
            self.passes += 1
            self._spent[name] = seconds + (self._spent[name] if stint.offer.passes > 1 else 0)
            return replace(stint, offer=stint.offer.model_copy(update={"milliseconds": int(1000 * self._spent[name])}))

        heapq.heappush(self._due, (self.now + seconds, next(self._order), future, finish))
        return future

    def advance(self, until: float) -> None:
        """To the end of the next pass, or to `until` if that comes first."""
        if self._due and self._due[0][0] <= until:
            self.now, _, future, finish = heapq.heappop(self._due)
            future.set_result(finish())
        else:
            self.now = until


@dataclass(frozen=True)
class Clocked:
    """A site's `Worker`."""

    clock: Clock
    learner: Learner

    def submit(self, work: Callable[[Learner], Stint]) -> "Future[Stint]":
        return self.clock.schedule(self.learner, work)

    def stop(self) -> None:
        """A pass that is not due never runs."""

    def now(self) -> float:
        return self.clock.now
