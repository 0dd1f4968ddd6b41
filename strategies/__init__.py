"""Pure rules from evidence to weights, and the round's own rules around them."""

from ..proto.charter import Charter
from ..proto.config import Choice
from ..proto.errors import BractError
from ..proto.schema import suggest, validate
from .base import Evidence, State, Strategy, Weights
from .fedavg import FedAvg
from .poq import PoQ

__all__ = ["STRATEGIES", "Evidence", "State", "Strategy", "Weights", "chartered_strategy", "make_strategy"]

STRATEGIES: dict[str, type[Strategy]] = {"fedavg": FedAvg, "poq": PoQ}


def make_strategy(choice: Choice) -> Strategy:
    """The strategy that a configuration or a charter names."""
    if choice.name not in STRATEGIES:
        raise BractError(f"There is no strategy {choice.name!r}.", suggest(choice.name, STRATEGIES))
    return validate(STRATEGIES[choice.name], choice.options, where="strategy")


def chartered_strategy(charter: Charter) -> Strategy:
    """The charter's strategy, if this release has it in the charter's version."""
    strategy = make_strategy(charter.terms.strategy)
    if strategy.version != charter.strategy_version:
        raise BractError(
            f"The run uses version {charter.strategy_version} of strategy {charter.terms.strategy.name!r}, "
            f"and this release has version {strategy.version}.",
            "Install the release that the run began with.",
        )
    return strategy
