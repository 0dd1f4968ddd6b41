"""Which idle sites train next (paper 3, eqs 15 and 16): by a learnt policy, at random, or the fastest."""

import hashlib
import statistics
import tomllib
from bisect import bisect
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ..crypto.fixed import Floats
from ..proto.schema import Options
from .asynchronous import Pace

Selection = Literal["all", "learnt", "random", "fastest"]
FEATURES = 6
LONGEST_REST = 10
"""In rounds. After that a site is selected whatever it costs, so that its data reaches the model."""
_Row = Annotated[list[Annotated[float, Field(ge=-1e6, le=1e6)]], Field(max_length=257)]


class Policy(Options):
    """A network with one layer of tanh. Each row ends in its bias."""

    hidden: list[_Row] = Field(min_length=1, max_length=256)
    output: _Row

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if {*map(len, self.hidden)} != {FEATURES + 1} or len(self.output) != len(self.hidden) + 1:
            raise ValueError("its arrays do not have a policy's shapes. Write it anew with `bract policy`.")
        return self

    def selects(self, features: Floats) -> bool:
        score = np.append(np.tanh(np.array(self.hidden) @ np.append(features, 1)), 1) @ self.output
        return round(float(score), 6) > 0  # another machine's last bits must not matter


@cache
def shipped_policy() -> Policy:
    text = files(__package__).joinpath("policy.toml").read_text(encoding="utf-8")
    return Policy(**tomllib.loads(text)["strategy"]["policy"])


def cost(pace: Pace) -> float:
    """Eqs 12 and 13."""
    return pace.compute + pace.link


def questions(paces: Mapping[str, Pace], resting: list[str]) -> Iterator[tuple[str, Floats]]:
    """Each idle site from the fastest on, with what a policy sees. Whoever answers adds those who rest to `resting`."""
    unit = statistics.median([each for pace in paces.values() if (each := cost(pace))] or [1])
    usual = statistics.median([pace.moved for pace in paces.values() if pace.moved] or [1])
    idle = by_speed(paces)
    for place, site in enumerate(idle):
        pace, training = paces[site], len(paces) - len(idle) + place - len(resting)
        sizes = np.log1p(np.clip([pace.compute / unit, pace.link / unit, pace.moved / usual], 0, 50))
        yield site, np.array([*sizes, min(1, pace.quiet / LONGEST_REST), pace.has_rested, training / len(paces)])


def by_speed(paces: Mapping[str, Pace]) -> list[str]:
    """The idle sites, the fastest first."""
    return sorted((site for site, pace in paces.items() if pace.is_idle), key=lambda site: (cost(paces[site]), site))


def at_random(paces: Mapping[str, Pace], round: int) -> list[str]:
    return sorted(by_speed(paces), key=lambda site: hashlib.sha256(f"{round} {site}".encode()).digest())


def by_policy(paces: Mapping[str, Pace], selects: Callable[[Floats], bool]) -> list[str]:
    """Those whom it would rest, the fastest first."""
    resting: list[str] = []
    for site, features in questions(paces, resting):
        if not selects(features):
            resting.append(site)
    return resting


def fewest_training(paces: Mapping[str, Pace], fewest: int) -> int:
    """Enough for a round, and a majority."""
    return max(fewest, len(paces) // 2 + 1)


def spared(paces: Mapping[str, Pace], candidates: list[str], training: int) -> list[str]:
    """Those of `candidates` who can rest, from the last on, such that `training` trusted sites still train.

    A site that is still at work stands in only for a slower one. One that is not trusted never rests.
    """
    trusted = {site: pace for site, pace in paces.items() if pace.is_trusted}
    at_work = sorted(cost(pace) for pace in trusted.values() if not pace.is_idle and cost(pace))
    idle, resting = sum(pace.is_idle for pace in trusted.values()), list[str]()
    for site in (site for site in reversed(candidates) if site in trusted and trusted[site].quiet < LONGEST_REST):
        if idle - len(resting) + bisect(at_work, cost(trusted[site])) > training:
            resting.append(site)
    return resting
