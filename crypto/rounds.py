"""The ciphertexts that a round's records call for. The server makes them, and an audit makes them again."""

from typing import Any

from ..proto.blobs import Payload
from ..proto.records import Challenge, Opening, Statistics, Weighing
from ..proto.transcript import Round
from .cipher import Calculator, Received
from .wide import DIGITS

Updates = dict[str, Received[Any]]
"""By site, in the order of the round's intake."""


def receive(calculator: Calculator[Any], round: Round, update: Payload, sketch: Payload | None = None) -> Received[Any]:
    """Raises `Refused` if it is malformed."""
    opening, seed = round[Opening], b"" if sketch is None else bytes.fromhex(round[Challenge].seed)
    return calculator.receive(opening.parameters, update, sketch, seed, among=len(opening.sites))


def products(calculator: Calculator[Any], updates: Updates, check_seed: str | None) -> bytes:
    return calculator.products([*updates.values()], bytes.fromhex(check_seed or ""))


def progress(calculator: Calculator[Any], updates: Updates, heading: Payload) -> bytes:
    return calculator.progress([*updates.values()], heading)


def weighted_sum(calculator: Calculator[Any], updates: Updates, weighing: Weighing) -> Payload:
    return calculator.weighted_sum([updates[site] for site in weighing.weights], [*weighing.weights.values()])


def statistics(calculator: Calculator[Any], record: Statistics, payload: Payload) -> Received[Any]:
    """Raises `Refused` if they are malformed."""
    return calculator.receive(record.count * DIGITS, payload)


def census(calculator: Calculator[Any], received: Updates) -> Payload:
    return calculator.weighted_sum([*received.values()], [1] * len(received))


def projections(calculator: Calculator[Any], updates: Updates, seed: str) -> bytes:
    return calculator.probe([*updates.values()], bytes.fromhex(seed))
