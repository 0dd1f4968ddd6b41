"""The round's own rules, which hold under every strategy."""

import math
import statistics
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from itertools import zip_longest
from typing import TypeVar

from ..crypto.fixed import TOTAL_WEIGHT
from ..proto.charter import Charter
from ..proto.config import Terms
from ..proto.records import Vote
from .base import Weights

Value = TypeVar("Value", bound=Hashable)

SMALL_ERROR = 0.1
"""Below this, training's own noise is a large share of a validation error, so a change counts against this."""
_BOUND_FACTOR = 4
"""The bound over the median norm. An odd update must fit under it to show as odd."""
_WEIGHT_SPREAD = 4
"""The largest weight over that of the last contributor that a sum needs."""


def decide(charter: Charter, said: Mapping[str, Value]) -> Value | None:
    """What the anchor says, or else what more than half the members say."""
    if charter.terms.anchor:
        return said.get(charter.terms.anchor)
    counts = Counter(value for site, value in said.items() if site in charter.members)
    return next((value for value, count in counts.items() if count >= charter.quorum), None)


def enough(charter: Charter, said: Iterable[str]) -> bool:
    """Whether enough sites have spoken that they could decide."""
    return bool(decide(charter, dict.fromkeys(said, True)))


def is_settled(charter: Charter, votes: Mapping[str, Vote]) -> bool:
    """Whether no further vote could change the verdict."""
    said = {site: (vote.model, vote.accept, passes(charter, vote)) for site, vote in votes.items()}
    return decide(charter, said) is not None


def passes(charter: Charter, vote: Vote) -> bool:
    """Whether the site found that the model passes the gate."""
    return bool(charter.terms.gate and charter.terms.gate.passes(vote.figure))


def bound_of(norms: Mapping[str, float], anchor: str | None) -> float | None:
    """The bound that follows the norms that sites claim. A minority's lies cannot move a median far."""
    typical = norms[anchor] if anchor and anchor in norms else statistics.median(norms.values() or [0])
    return _BOUND_FACTOR * typical if typical > 1e-100 else None


def typical_norm(bound: float) -> float:
    return bound / _BOUND_FACTOR


def next_bound(charter: Charter, norms: Mapping[str, float], previous: float) -> float:
    return bound_of(norms, charter.terms.anchor) or previous


def next_gains(charter: Charter, claims: Mapping[str, list[int]]) -> list[int]:
    """Each tensor's median claim. Flower's strategies expect the model's own units, and get no gains."""
    if charter.terms.strategy.is_flowers:
        return []
    if (anchor := charter.terms.anchor) and anchor in claims:
        return claims[anchor]
    gains = [statistics.median_low(column) for column in zip_longest(*claims.values(), fillvalue=0)]
    return gains[: max((index + 1 for index, gain in enumerate(gains) if gain), default=0)]


def fewest_contributors(charter: Charter) -> int:
    """Two members learn each other's update from any sum, and under open scoring all do: there is nothing to keep."""
    return _fewest(charter.terms, len(charter.members))


def fewest_holders(terms: Terms, members: int) -> int:
    """Of a hidden unit that is to be shared. Without encryption, every update is in the open anyway."""
    return 1 if terms.encryption == "none" else _fewest(terms, members)


def _fewest(terms: Terms, members: int) -> int:
    return terms.min_contributors if members > 2 and terms.scoring == "closed" else 1


def differing(one: Weights, other: Weights) -> list[str]:
    """The sites whose weights differ by more than the last bits, as another machine's arithmetic may."""
    slack = 1e-9 * max(other.values(), default=0)
    return [
        site
        for site in one | other
        if not math.isclose(one.get(site, 0), other.get(site, 0), rel_tol=1e-6, abs_tol=slack)
    ]


def hide_each_other(weights: Iterable[int], fewest: int) -> bool:
    """Whether a sum with these weights singles out no site, but for their rounding."""
    ranked = sorted(weights, reverse=True)
    return len(ranked) >= fewest and ranked[0] <= _WEIGHT_SPREAD * (ranked[fewest - 1] + 1)


def integer_weights(quality: Weights, fewest: int) -> dict[str, int]:
    """Whole weights under which the sum singles out no site; none if too few sites are trusted for that."""
    ranked = sorted((value for value in quality.values() if value > 0), reverse=True)
    if len(ranked) < fewest:
        return {}
    capped = {site: min(value, _WEIGHT_SPREAD * ranked[fewest - 1]) for site, value in quality.items()}
    total = sum(capped.values())
    weights = {site: round(TOTAL_WEIGHT * value / total) for site, value in capped.items()}
    # Rounding must not undo the cap.
    least = sorted(weights.values(), reverse=True)[fewest - 1]
    return {site: min(weight, _WEIGHT_SPREAD * least) for site, weight in weights.items() if weight and least}
