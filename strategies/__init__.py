"""Pure rules from evidence to weights, and the round's own rules around them."""

from pathlib import Path

from ..proto.charter import Charter
from ..proto.config import Terms
from ..proto.errors import BractError
from ..proto.plugins import Catalogue, faults, is_built_in
from ..proto.schema import validate
from .asynchronous import Asynchronous, Pace, Waiting
from .base import Evidence, State, Strategy, Weights
from .fedavg import FedAvg, FedProx
from .fltrust import FLTrust
from .geometric_median import GeometricMedian
from .multi_krum import MultiKrum
from .poq import PoQ
from .relay import Relay
from .reputation import Reputation
from .stand_in import StandIn
from .weighted import Weighted

__all__ = [
    "STRATEGIES", "Asynchronous", "Evidence", "FLTrust", "FedAvg", "FedProx", "GeometricMedian", "MultiKrum", "Pace",
    "PoQ", "Relay", "Reputation", "State", "Strategy", "Waiting", "Weighted", "Weights", "chartered_strategy",
    "check_strategy", "make_strategy",
]  # fmt: skip

STRATEGIES: Catalogue[Strategy] = Catalogue(
    "strategy",
    "bract.strategies",
    Strategy,
    "bract.strategies.Strategy",
    {
        "poq": PoQ,
        "reputation": Reputation,
        "weighted": Weighted,
        "fedavg": FedAvg,
        "fedprox": FedProx,
        "multi-krum": MultiKrum,
        "fltrust": FLTrust,
        "geometric-median": GeometricMedian,
        "relay": Relay,
    },
)


def make_strategy(terms: Terms, home: Path | None = None) -> Strategy:
    """The strategy that the terms name. Only a simulation gives `home`, the folder of its `file.py:Class`."""
    choice = terms.strategy
    if choice.is_flowers:
        strategy: Strategy = validate(StandIn, {"mu": choice.options.get("proximal_mu", 0)}, where="strategy")
    else:
        strategy = validate(STRATEGIES.find(choice.name, home), choice.options, where="strategy")
    with faults(f"Strategy {choice.name!r}", passing=BractError):
        strategy.check(terms)
    return strategy


def check_strategy(terms: Terms, home: Path | None = None) -> None:
    """Raise `BractError` now, if the server would. Unlike a site, whoever sets the terms may import what they name."""
    if terms.strategy.is_flowers:
        from .stock import Stock  # Flower is slow to import

        Stock(terms.strategy)
    make_strategy(terms, home)


def chartered_strategy(charter: Charter, home: Path | None = None) -> Strategy:
    """The charter's strategy, if it is a plug-in or this release has it in the charter's version."""
    strategy = make_strategy(charter.terms, home)
    if is_built_in(type(strategy)) and strategy.version != charter.strategy_version:
        raise BractError(
            f"The run uses version {charter.strategy_version} of strategy {charter.terms.strategy.name!r}, "
            f"and this release has version {strategy.version}.",
            "Install the release that the run began with.",
        )
    return strategy
