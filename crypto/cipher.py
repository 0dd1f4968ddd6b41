"""What a site and the server do with updates, whichever way they are encrypted.

An update is encrypted for adding only, which is half the work of encrypting it for multiplying. Its
inner products come from a sketch: its chunks added into a few buckets with random signs. The site
encrypts that for multiplying once it learns the signs. The server makes the same sketch from the
update itself, and a random projection of the difference shows whether the two agree.

A small update is encrypted for multiplying from the start, and is its own sketch. Its inner products
are exact, and so do not depend on the server's secret.
"""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from .fixed import CHUNK, NORM, Floats, chunk_count, from_chunks, signs, stream, to_chunks

Chunk = TypeVar("Chunk")

BUCKETS = 4
"""A sketch's size in chunks."""
EXACT = 2 * BUCKETS
"""The most chunks that a small update has."""
PROJECTIONS = 32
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


def _joined(pieces: Iterable[bytes]) -> bytes:
    """Unlike `join`, it holds one piece at a time, and so touches half the memory."""
    whole = io.BytesIO()
    whole.writelines(pieces)
    return whole.getvalue()


class SiteKey(ABC):
    """The sites' side: it encrypts and decrypts."""

    def encrypt(self, steps: Floats) -> bytes:
        """The payload of an update in whole steps."""
        return _joined(self._encrypt(chunk, for_products=is_small(len(steps))) for chunk in to_chunks(steps))

    def encrypt_sketch(self, steps: Floats, seed: bytes) -> bytes:
        return b"" if is_small(len(steps)) else self.encrypt_heading(steps, seed)

    def encrypt_heading(self, steps: Floats, seed: bytes) -> bytes:
        """A vector that is only multiplied with the updates, and never added."""
        return _joined(self._encrypt(bucket, for_products=True) for bucket in _sketched(steps, seed))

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
    def _encrypt(self, chunk: Floats, *, for_products: bool) -> bytes: ...

    @abstractmethod
    def _open(self, payload: bytes, count: int, *, for_products: bool) -> Floats: ...

    @abstractmethod
    def _open_numbers(self, payload: bytes, counts: list[int]) -> Floats:
        """Lists of numbers that were packed apart and then joined."""


@dataclass(frozen=True)
class Received(Generic[Chunk]):
    """A well-formed update, and the sketch that its site gave for it, if one was asked for."""

    parameters: int
    chunks: list[Chunk]
    sketch: list[Chunk]


class Calculator(ABC, Generic[Chunk]):
    """The server's side: it adds and multiplies, and has no way to decrypt."""

    def receive(self, parameters: int, update: bytes, sketch: bytes | None = None) -> Received[Chunk]:
        """Parse an update, or raise `Refused`."""
        chunks = list(self._load(update, chunk_count(parameters), for_products=is_small(parameters)))
        if is_small(parameters):
            return Received(parameters, [*map(self._for_sum, chunks)], [] if sketch is None else chunks)
        buckets = [] if sketch is None else list(self._load(sketch, BUCKETS, for_products=True))
        return Received(parameters, chunks, buckets)

    def products(self, updates: Sequence[Received[Chunk]], sketch_seed: bytes, check_seed: bytes) -> bytes:
        """What `open_products` reads. Sites must not have known `check_seed` when they gave their sketches."""
        products = self._multiply([update.sketch for update in updates], pairs(len(updates)))
        if is_small(updates[0].parameters):
            return products
        differences = [
            self._add(true, self._for_sum(given), False)
            for update in updates
            for true, given in zip(
                _sketch(update.chunks, update.parameters, sketch_seed, self._add), update.sketch, strict=True
            )
        ]
        return products + self._project(differences, _directions(check_seed, 1))

    def progress(self, updates: Sequence[Received[Chunk]], heading: bytes) -> bytes:
        """What `open_progress` reads, or `Refused`. It is packed apart, so that a false heading spoils nothing else."""
        sketches = [update.sketch for update in updates]
        sketches.append(list(self._load(heading, len(sketches[0]), for_products=True)))
        return self._multiply(sketches, [(index, len(updates)) for index in range(len(updates))])

    def weighted_sum(self, updates: Sequence[Received[Chunk]], weights: Sequence[int]) -> bytes:
        """The sum under positive integer weights."""
        columns = zip(*(update.chunks for update in updates), strict=True)
        return _joined(self._combine(column, weights) for column in columns)

    def probe(self, updates: Sequence[Received[Chunk]], seed: bytes) -> bytes:
        """Random projections of each update and sketch. Being linear, they show what a squared norm wraps around."""

        def folds(chunks: list[Chunk]) -> Iterator[Chunk]:
            for row in signs(seed + b"signs", PROJECTIONS * len(chunks)).reshape(PROJECTIONS, -1):
                total = self._add(None, chunks[0], row[0] > 0)
                for chunk, flip in zip(chunks[1:], row[1:], strict=True):
                    total = self._add(total, chunk, flip > 0)
                yield total

        groups = [[update.chunks for update in updates], [update.sketch for update in updates]]
        return b"".join(
            self._project([fold for chunks in group for fold in folds(chunks)], _directions(seed, PROJECTIONS))
            for group in groups
            if group[0]
        )

    @abstractmethod
    def _load(self, payload: bytes, count: int, *, for_products: bool) -> Iterator[Chunk]: ...

    @abstractmethod
    def _for_sum(self, chunk: Chunk) -> Chunk:
        """A chunk of a sketch, in the form of an update's."""

    @abstractmethod
    def _add(self, total: Chunk | None, chunk: Chunk, positive: bool) -> Chunk:
        """`total` plus or minus `chunk`. It may change `total`, never `chunk`."""

    @abstractmethod
    def _combine(self, chunks: Sequence[Chunk], weights: Sequence[int]) -> bytes: ...

    @abstractmethod
    def _multiply(self, sketches: Sequence[list[Chunk]], order: list[tuple[int, int]]) -> bytes:
        """The inner products of those pairs of sketches."""

    @abstractmethod
    def _project(self, chunks: Sequence[Chunk], directions: Floats) -> bytes:
        """The inner product of each chunk with a direction, taking the directions in turn."""
