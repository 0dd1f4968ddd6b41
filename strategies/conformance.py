"""A check of a strategy for its author's tests: `check(MyStrategy())`."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np

from ..proto.plugins import PluginFault, faults
from ..proto.records import Offer, Vote
from .asynchronous import Asynchronous, Pace, Waiting
from .base import Evidence, State, Strategy, Weights
from .guard import Guarded
from .rules import differing

_MEMBERS = ["north", "east", "south", "west", "harbour", "hill", "airport"]


class Nonconforming(AssertionError):
    """The strategy would not give every party the same weights, or would stop a run."""


def check(strategy: Strategy | type[Strategy]) -> None:
    """Put a strategy through ordinary and awkward rounds. Raises `Nonconforming`, saying what to change."""
    __tracebackhide__ = True
    strategy = strategy() if isinstance(strategy, type) else strategy
    case = "being made"
    try:
        runs: list[list[tuple[list[str], State, Weights]]] = []
        for _ in range(2):  # as a restarted server and an audit do
            state, guarded = State(), Guarded(strategy, type(strategy).__name__)
            runs.append(results := [])
            for case, evidence in _rounds(strategy):  # noqa: B007
                chosen = guarded.select(state, evidence.members, evidence.round)
                if guarded.asynchronous:
                    chosen += _pace(guarded, state, evidence)
                results.append((chosen, *guarded.weigh(state, evidence)))
                guarded.explain(state, evidence)
                _check_round(strategy, guarded, state, evidence, results[-1][2])
                _require(
                    results[-1] == runs[0][len(results) - 1],
                    "It is impure: the same rounds gave another result the second time. Keep all memory in the state.",
                )
                state = results[-1][1]
            case = "ordinary rounds"
            _require(any(any(weights.values()) for *_, weights in results), "It never gives any site a weight.")
    except (PluginFault, Nonconforming) as fault:
        cause = fault.cause if isinstance(fault, PluginFault) else fault
        raise Nonconforming(f"{type(strategy).__name__} fails with {case}. {cause}") from None


def _check_round(strategy: Strategy, guarded: Guarded, state: State, evidence: Evidence, weights: Weights) -> None:
    calls: list[tuple[Callable[..., object], list[object]]] = [
        (strategy.select, [evidence.members, evidence.round]),
        (strategy.weigh, [evidence]),
        (strategy.explain, [evidence]),
    ]
    for method, rest in calls:
        given = deepcopy((state, *rest))
        with faults(f"Strategy {type(strategy).__name__!r}"):
            method(*given)
        _require(
            repr(given) == repr((state, *rest)),
            f"It is impure: {method.__name__} changed the state or the evidence that it was given. Return a new dict.",
        )
    _require(
        guarded.weigh(state, evidence)[1] == weights,
        "It is impure: the same state and evidence gave other weights. Keep all memory in the state, and seed any "
        "randomness from evidence.round.",
    )
    for order in (np.arange(len(evidence.sites))[::-1], np.roll(np.arange(len(evidence.sites)), 1)):
        sites = [evidence.sites[index] for index in order]
        shuffled = replace(
            evidence,
            sites=sites,
            gram=evidence.gram[np.ix_(order, order)] if evidence.gram.size else evidence.gram,
            progress=None if evidence.progress is None else evidence.progress[order],
            claimed_examples={site: evidence.claimed_examples[site] for site in sites},
        )
        other = guarded.weigh(state, shuffled)[1]
        for site in differing(other, weights):
            raise Nonconforming(
                f"It depends on the order of the sites: {site} gets {weights.get(site, 0):.6g} in one order and "
                f"{other.get(site, 0):.6g} in another. Keep what you remember by name, and break ties by name."
            )


def _pace(guarded: Guarded, state: State, evidence: Evidence) -> list[str]:
    """Call an asynchronous strategy's hooks. Returns whom it rests, which every party must work out alike."""
    number, members, sites = evidence.round, evidence.members, evidence.sites
    guarded.speaks(Offer(base=number - 1, passes=1, milliseconds=0, moved=0, norm=None), number, evidence.rounds)
    guarded.is_due(state, Waiting(number, members, sites, sites[1:], fewest=3, seconds=0, usual=0))
    paces = {site: Pace(place, 0, 0, number - 1, True, site in sites, False) for place, site in enumerate(members)}
    return guarded.rest(state, paces, number, 3)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Nonconforming(otherwise)


def _rounds(strategy: Strategy) -> Iterator[tuple[str, Evidence]]:
    random, everyone = np.random.default_rng(0), _MEMBERS[:-1]
    cases: list[tuple[str, list[str], list[str], list[float]]] = [
        *(("an ordinary round", everyone, everyone, [1.0]) for _ in range(3)),
        ("a long and a reversed update", everyone, everyone, [1, 1, 3, -1, 1, 1]),
        ("a site that is away", everyone, everyone[1:], [1]),
        ("a round after a veto", everyone, everyone, [1]),
        ("an update of zeros", everyone, everyone, [1, 0, 1, 1, 1, 1]),
        ("only updates of zeros", everyone, everyone, [0]),
        ("very short updates", everyone, everyone, [1e-12]),
        ("a new member, and one gone", _MEMBERS[1:], _MEMBERS[1:], [1]),
        *((f"{count} of the sites", _MEMBERS[1:], _MEMBERS[1 : 1 + count], [1.0]) for count in (3, 2, 1)),
    ]
    for number, (case, members, sites, factors) in enumerate(cases, 1):
        updates = (random.normal(size=(len(sites), 200)) + 0.7) * np.array(factors)[:, None]
        vetoed = "veto" in case
        vote = Vote(round=max(1, number - 1), accept=not vetoed, model=None, error_before=0.5, error_after=0.4 + vetoed)
        yield (
            case,
            Evidence(
                round=number,
                rounds=len(cases),
                members=members,
                sites=sites,
                gram=updates @ updates.T if strategy.needs_products else np.empty((0, 0)),
                bound=4 * float(np.median(np.linalg.norm(updates, axis=1))) or 1.0,
                claimed_examples={site: 100 * len(site) for site in sites},
                progress=updates.sum(axis=1) / 200**0.5 if strategy.needs_progress and number not in (1, 3) else None,
                staleness={site: (len(site) - 4) % number * isinstance(strategy, Asynchronous) for site in sites},
                anchor="east" if number % 2 else None,
                last_votes=dict.fromkeys(sites, vote) if number > 1 else {},
                last_vetoed=dict.fromkeys(sites, 1 / len(sites)) if vetoed else {},
            ),
        )
