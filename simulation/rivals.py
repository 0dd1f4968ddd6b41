"""The plaintext defences that the arena measures Bract's against. Each is told how many sites attack."""

from collections.abc import Callable
from typing import Any

from ..proto.config import StrategyChoice

_FLOWER = "flwr.serverapp.strategy"

RIVALS: dict[str, Callable[[int, int], dict[str, Any]]] = {
    "flower-median": lambda sites, attackers: {"name": f"{_FLOWER}:FedMedian"},
    "flower-trimmed": lambda sites, attackers: {"name": f"{_FLOWER}:FedTrimmedAvg", "beta": _cut(sites, attackers)},
    "flower-krum": lambda sites, attackers: {
        "name": f"{_FLOWER}:MultiKrum",
        "num_malicious_nodes": attackers,
        "num_nodes_to_select": sites - attackers,
    },
    "nnm-trimmed": lambda sites, attackers: {
        "name": f"{__package__}.arena.mixing:MixedTrimmedAvg",
        "attackers": attackers,
        "beta": _cut(sites, attackers),
    },
}


def rival(name: str, sites: int, attackers: int) -> StrategyChoice:
    return StrategyChoice(**RIVALS[name](sites, attackers), min_train_nodes=1, min_available_nodes=1)


def _cut(sites: int, attackers: int) -> float:
    """The share to trim at each end. Flower rounds the count down, and refuses a half."""
    return min(0.499, (attackers + 0.01) / sites)
