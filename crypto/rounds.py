"""The ciphertexts that a round's records call for. The server makes them, and an audit makes them again."""

from typing import Any

from ..proto.records import Challenge, Statistics, Weighing
from ..proto.transcript import Round
from .cipher import Calculator, Received
from .wide import DIGITS

Updates = dict[str, Received[Any]]
"""By site, in the order of the round's intake."""


def products(calculator: Calculator[Any], updates: Updates, round: Round, check_seed: str | None) -> bytes:
    seeds = bytes.fromhex(round[Challenge].seed), bytes.fromhex(check_seed or "")
    return calculator.products([*updates.values()], *seeds)


def progress(calculator: Calculator[Any], updates: Updates, heading: bytes) -> bytes:
    return calculator.progress([*updates.values()], heading)


def weighted_sum(calculator: Calculator[Any], updates: Updates, weighing: Weighing) -> bytes:
    return calculator.weighted_sum([updates[site] for site in weighing.weights], [*weighing.weights.values()])


def statistics(calculator: Calculator[Any], record: Statistics, payload: bytes) -> Received[Any]:
    """Raises `Refused` if they are malformed."""
    return calculator.receive(record.count * DIGITS, payload)


def census(calculator: Calculator[Any], received: Updates) -> bytes:
    return calculator.weighted_sum([*received.values()], [1] * len(received))


def projections(calculator: Calculator[Any], updates: Updates, seed: str) -> bytes:
    return calculator.probe([*updates.values()], bytes.fromhex(seed))
