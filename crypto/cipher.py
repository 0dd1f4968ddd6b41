"""What a site and the server do with updates, whichever way they are encrypted.

An update is encrypted for adding only, which is half the work of encrypting it for multiplying. Its
inner products come from a sketch: its chunks added into a few buckets with random signs. The site
encrypts that for multiplying once it learns the signs. The server makes the same sketch from the
update itself, and a random projection of the difference shows whether the two agree.

A small update is encrypted for multiplying from the start, and is its own sketch. Its inner products
are exact, and so do not depend on the server's secret.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from ..proto.blobs import Gather, Payload, joined
from .fixed import CHUNK, NORM, Floats, chunk_count, from_chunks, signs, stream, to_chunks

Chunk = TypeVar("Chunk")

BUCKETS = 4
"""A sketch's size in chunks."""
EXACT = 2 * BUCKETS
"""The most chunks that a small update has."""
PROJECTIONS = 32
_HELD = 2**24
"""Up to this many values in all, a round's updates stay parsed in memory, at 16 bytes a value."""
_MISMATCH = 16
"""In steps: 30 times a projection's noise, and a 65,000th of the bound."""


def pairs(count: int) -> list[tuple[int, int]]:
    """The order in which the inner products of `count` updates travel."""
    return [(i, j) for i in range(count) for j in range(i, count)]


def add_plain(total: Floats | None, chunk: Floats, positive: bool) -> Floats:
    signed = chunk if positive else -chunk
    return signed if total is None else total + signed


def is_small(parameters: int) -> bool:
    return chunk_count(parameters) <= EXACT


def _sketch(
    chunks: Iterable[Chunk], parameters: int, seed: bytes, add: Callable[[Chunk | None, Chunk, bool], Chunk]
) -> list[Chunk]:
    """Each run of BUCKETS chunks fills every bucket once, from a random start."""
    count = chunk_count(parameters)
    starts, flips = stream(seed + b"starts", count).tolist(), signs(seed + b"signs", count)
    buckets: dict[int, Chunk] = {}
    for index, chunk in enumerate(chunks):
        bucket = (index + starts[index // BUCKETS]) % BUCKETS
        buckets[bucket] = add(buckets.get(bucket), chunk, flips[index] > 0)
    return list(buckets.values())


def _sketched(steps: Floats, seed: bytes) -> list[Floats]:
    """The chunks whose inner products stand for a vector's."""
    return list(to_chunks(steps)) if is_small(len(steps)) else _sketch(to_chunks(steps), len(steps), seed, add_plain)


def product(one: Floats, other: Floats, seed: bytes) -> float:
    """The inner product of two vectors in whole steps, as the server finds it from their sketches."""
    if len(one) == len(other) and is_small(len(one)):
        return float(np.einsum("i,i", one, other))
    return float(np.einsum("ij,ij", np.array(_sketched(one, seed)), np.array(_sketched(other, seed))))


def _directions(seed: bytes, count: int) -> Floats:
    return signs(seed + b"directions", count * CHUNK).reshape(count, CHUNK).astype(np.float64)


class SiteKey(ABC):
    """The sites' side: it encrypts and decrypts."""

    def encrypt(self, steps: Floats, gather: Callable[[Iterable[bytes]], bytes] = joined) -> bytes:
        """The payload of an update in whole steps. `gather` gets each ciphertext as it is made."""
        return gather(self._encrypt(to_chunks(steps), chunk_count(len(steps)), for_products=is_small(len(steps))))

    def encrypt_sketch(self, steps: Floats, seed: bytes) -> bytes:
        return b"" if is_small(len(steps)) else self.encrypt_heading(steps, seed)

    def encrypt_heading(self, steps: Floats, seed: bytes) -> bytes:
        """A vector that is only multiplied with the updates, and never added."""
        buckets = _sketched(steps, seed)
        return joined(self._encrypt(buckets, len(buckets), for_products=True))

    def open_progress(self, payload: bytes, count: int) -> Floats:
        """The products of `count` updates with a heading. Like the others, they still have their noise."""
        return self._open_numbers(payload, [count])

    def open_sum(self, payload: bytes, parameters: int) -> Floats:
        """A weighted sum in whole steps, padded to whole chunks. Raises `Refused` if it is malformed."""
        return from_chunks(self._open(payload, chunk_count(parameters), for_products=False))

    def open_update(self, payload: bytes, parameters: int) -> Floats:
        """One site's update, which only open scoring shows to another."""
        return from_chunks(self._open(payload, chunk_count(parameters), for_products=is_small(parameters)))

    def open_products(self, payload: bytes, count: int, parameters: int) -> tuple[Floats, list[bool]]:
        """The inner products of `count` updates, and whether each one's sketch is true to it.

        The products still have their noise, which can reveal the key: round them before they leave the site.
        """
        products, checks = len(pairs(count)), 0 if is_small(parameters) else BUCKETS
        numbers = self._open_numbers(payload, [products, count * checks])
        differences = abs(numbers[products:]).reshape(count, checks).max(axis=1, initial=0)
        return numbers[:products], [bool(difference < _MISMATCH) for difference in differences]

    def oversized(self, payload: bytes, count: int, *, sketched: bool) -> list[bool]:
        """Which of `count` probed updates are past twice the bound; the projections are too few to say more."""
        projections = self._open_numbers(payload, [count * PROJECTIONS] * (1 + sketched))
        squares = np.square(projections.reshape(-1, count, PROJECTIONS) / NORM).mean(axis=2).max(axis=0)
        return [bool(square > 4) for square in squares]

    @abstractmethod
    def _encrypt(self, chunks: Iterable[Floats], count: int, *, for_products: bool) -> Iterator[bytes]: ...

    @abstractmethod
    def _open(self, payload: bytes, count: int, *, for_products: bool) -> Floats: ...

    @abstractmethod
    def _open_numbers(self, payload: bytes, counts: list[int]) -> Floats:
        """Lists of numbers that were packed apart and then joined."""


@dataclass(frozen=True)
class Received(Generic[Chunk]):
    """A well-formed update, and the sketch that its site gave for it, if one was asked for."""

    parameters: int
    chunks: Callable[[], Iterable[Chunk]]
    sketch: list[Chunk]
    differences: list[Chunk]
    """Between that sketch and the true one."""


class Calculator(ABC, Generic[Chunk]):
    """The server's side: it adds and multiplies, and has no way to decrypt."""

    def __init__(self, gather: Gather = joined) -> None:
        """`gather` makes a sum's payload."""
        self._gather = gather

    def receive(
        self, parameters: int, update: Payload, sketch: Payload | None = None, seed: bytes = b"", *, among: int = 1
    ) -> Received[Chunk]:
        """Parse one of `among` updates, and its sketch by that `seed`, or raise `Refused`."""
        parse = partial(self._load, update, chunk_count(parameters), for_products=is_small(parameters))
        if is_small(parameters):
            whole = [*parse()]
            return Received(parameters, partial(map, self._for_sum, whole), [] if sketch is None else whole, [])
        chunks: Callable[[], Iterable[Chunk]] = [*parse()].copy if parameters * among <= _HELD else parse
        if sketch is None:
            deque(chunks(), maxlen=0)
            return Received(parameters, chunks, [], [])
        true, given = _sketch(chunks(), parameters, seed, self._add), [*self._load(sketch, BUCKETS, for_products=True)]
        differences = [self._add(one, self._for_sum(other), False) for one, other in zip(true, given, strict=True)]
        return Received(parameters, chunks, given, differences)

    def products(self, updates: Sequence[Received[Chunk]], check_seed: bytes) -> bytes:
        """What `open_products` reads. Sites must not have known `check_seed` when they gave their sketches."""
        products = self._multiply([update.sketch for update in updates], pairs(len(updates)))
        differences = [difference for update in updates for difference in update.differences]
        return products + self._project(differences, _directions(check_seed, 1)) if differences else products

    def progress(self, updates: Sequence[Received[Chunk]], heading: Payload) -> bytes:
        """What `open_progress` reads, or `Refused`. It is packed apart, so that a false heading spoils nothing else."""
        sketches = [update.sketch for update in updates]
        sketches.append(list(self._load(heading, len(sketches[0]), for_products=True)))
        return self._multiply(sketches, [(index, len(updates)) for index in range(len(updates))])

    def weighted_sum(self, updates: Sequence[Received[Chunk]], weights: Sequence[int]) -> Payload:
        """The sum under positive integer weights."""
        return self._gather(self._combine(zip(*(update.chunks() for update in updates), strict=True), weights))

    def probe(self, updates: Sequence[Received[Chunk]], seed: bytes) -> bytes:
        """Random projections of each update and sketch. Being linear, they show what a squared norm wraps around."""

        def folds(chunks: Iterable[Chunk], count: int) -> Iterable[Chunk]:
            totals: dict[int, Chunk] = {}
            columns = signs(seed + b"signs", PROJECTIONS * count).reshape(PROJECTIONS, count).T
            for chunk, flips in zip(chunks, columns, strict=True):
                totals = {row: self._add(totals.get(row), chunk, flip > 0) for row, flip in enumerate(flips)}
            return totals.values()

        groups = (
            [fold for update in updates for fold in folds(update.chunks(), chunk_count(update.parameters))],
            [fold for update in updates for fold in folds(update.sketch, len(update.sketch))],
        )
        return b"".join(self._project(group, _directions(seed, PROJECTIONS)) for group in groups if group)

    @abstractmethod
    def _load(self, payload: Payload, count: int, *, for_products: bool) -> Iterator[Chunk]: ...

    @abstractmethod
    def _for_sum(self, chunk: Chunk) -> Chunk:
        """A chunk of a sketch, in the form of an update's."""

    @abstractmethod
    def _add(self, total: Chunk | None, chunk: Chunk, positive: bool) -> Chunk:
        """`total` plus or minus `chunk`. It may change `total`, never `chunk`."""

    @abstractmethod
    def _combine(self, columns: Iterable[Sequence[Chunk]], weights: Sequence[int]) -> Iterator[bytes]: ...

    @abstractmethod
    def _multiply(self, sketches: Sequence[list[Chunk]], order: list[tuple[int, int]]) -> bytes:
        """The inner products of those pairs of sketches."""

    @abstractmethod
    def _project(self, chunks: Sequence[Chunk], directions: Floats) -> bytes:
        """The inner product of each chunk with a direction, taking the directions in turn."""
