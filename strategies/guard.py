"""Calling a strategy so that a fault in it stops the run at its own line, and spoils nothing."""

import json
import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from ..proto import plugins
from ..proto.records import Offer
from .asynchronous import Asynchronous, Pace, Waiting
from .base import Evidence, State, Strategy, Weights

Result = TypeVar("Result")


class _Wrong(Exception):
    """What is wrong with a method's result."""


class Guarded:
    def __init__(self, strategy: Strategy, name: str) -> None:
        self._strategy, self._title = strategy, f"Strategy {name!r}"
        self.needs_products, self.needs_progress = strategy.needs_products, strategy.needs_progress
        self.asynchronous = strategy if isinstance(strategy, Asynchronous) else None
        self._is_plugin = not plugins.is_built_in(type(strategy))

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        def parse(result: Any) -> tuple[State, Weights]:
            if not (isinstance(result, tuple) and len(result) == 2 and all(isinstance(r, Mapping) for r in result)):
                raise _Wrong(f"returned {result!r:.60}, not a state and weights, each a dict")
            weights = _weights(result[1], evidence.sites)
            return _plain(result[0]) if self._is_plugin else result[0], weights

        return self._call(self._strategy.weigh, parse, evidence.round, state, evidence)

    def explain(self, state: State, evidence: Evidence) -> dict[str, str]:
        def parse(result: Any) -> dict[str, str]:
            if not isinstance(result, Mapping):
                raise _Wrong(f"returned {result!r:.60}, not a dict of sentences")
            return {site: str(result[site])[:1000] for site in evidence.sites if site in result}

        return self._call(self._strategy.explain, parse, evidence.round, state, evidence)

    def select(self, state: State, sites: list[str], round: int) -> list[str]:
        return self._call(self._strategy.select, partial(_some, sites), round, state, sites, round) if sites else []

    def speaks(self, offer: Offer, round: int, rounds: int) -> bool:
        assert self.asynchronous
        return self._call(self.asynchronous.speaks, bool, round, offer, round, rounds)

    def is_due(self, state: State, waiting: Waiting) -> bool:
        assert self.asynchronous
        return self._call(self.asynchronous.is_due, bool, waiting.round, state, waiting)

    def rest(self, state: State, paces: dict[str, Pace], round: int, fewest: int) -> list[str]:
        assert self.asynchronous
        idle = [site for site, pace in paces.items() if pace.is_idle]
        return self._call(self.asynchronous.rest, partial(_some, idle), round, state, paces, round, fewest)

    def _call(self, method: Callable[..., Any], parse: Callable[[Any], Result], round: int, *given: object) -> Result:
        """A plug-in gets copies, so that changing them does no harm."""
        with plugins.faults(self._title, f" in round {round}"):
            result = method(*(deepcopy(given) if self._is_plugin else given))
            try:
                return parse(result)
            except _Wrong as wrong:
                place = plugins.returned_at(method, *deepcopy(given))
                raise plugins.fault(self._title, f"{wrong} in round {round}", place) from None


def _some(sites: list[str], result: Any) -> list[str]:
    if not isinstance(result, list | tuple | set) or not all(site in sites for site in result):
        raise _Wrong(f"selected {result!r:.60}, which is not a list of the given sites")
    return [site for site in sites if site in result]


def _weights(given: Mapping[Any, Any], sites: list[str]) -> Weights:
    for site, weight in given.items():
        if site not in sites:
            raise _Wrong(f"gave a weight to {site!r:.70}, which is not among the evidence's sites,")
        if not (isinstance(weight, Real | np.bool_) and math.isfinite(weight) and 0 <= float(weight) <= 1e100):
            raise _Wrong(f"gave {site} the weight {weight!s:.40}, not a number from 0 to 1e100,")
    return {site: float(given[site]) for site in sites if site in given}


def _plain(state: Mapping[str, Any]) -> State:
    def check_keys(value: object) -> None:
        if isinstance(value, Mapping):
            if odd := [key for key in value if not isinstance(key, str)]:
                raise _Wrong(f"returned a state with the key {odd[0]!r:.40}, which is not text,")
            value = list(value.values())
        for item in value if isinstance(value, list | tuple) else ():
            check_keys(item)

    check_keys(state)  # JSON would quietly make them text
    try:
        plain: State = json.loads(json.dumps(state, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise _Wrong(f"returned a state that is not plain data ({error}; an array has .tolist())") from None
    return plain
