"""What a site and the server do with updates, whichever way they are encrypted."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from .fixed import CHUNK, NORM, Floats, chunk_count, from_chunks, signs, stream, to_chunks

Chunk = TypeVar("Chunk")

BUCKETS = 4
"""A sketch's size in chunks. A model of no more chunks than this has exact inner products."""
PROJECTIONS = 32


def pairs(count: int) -> list[tuple[int, int]]:
    """The order in which the inner products of `count` updates travel."""
    return [(i, j) for i in range(count) for j in range(i, count)]


def _joined(pieces: Iterable[bytes]) -> bytes:
    """Unlike `join`, it holds one piece at a time; fresh memory is a tenth of a round's cost."""
    whole = io.BytesIO()
    whole.writelines(pieces)
    return whole.getvalue()


class SiteKey(ABC):
    """The sites' side: it encrypts and decrypts."""

    def encrypt(self, steps: Floats) -> bytes:
        """The payload of an update in whole steps."""
        return _joined(map(self._encrypt, to_chunks(steps)))

    def open_sum(self, payload: bytes, parameters: int) -> Floats:
        """A weighted sum in whole steps, padded to whole chunks. Raises `Refused` if it is malformed."""
        return from_chunks(self._open_sum(payload, chunk_count(parameters)))

    def oversized(self, payload: bytes, count: int) -> list[bool]:
        """Which of `count` probed updates are past twice the bound; the projections are too few to say more."""
        projections = self.open_numbers(payload, count * PROJECTIONS).reshape(count, PROJECTIONS)
        return [bool(square > 4) for square in np.square(projections / NORM).mean(axis=1)]

    @abstractmethod
    def open_numbers(self, payload: bytes, count: int) -> Floats:
        """Inner products, noise and all. They can reveal the key: round them before they leave the site."""

    @abstractmethod
    def _encrypt(self, chunk: Floats) -> bytes: ...

    @abstractmethod
    def _open_sum(self, payload: bytes, count: int) -> Floats: ...


@dataclass(frozen=True)
class Received(Generic[Chunk]):
    """A well-formed update, as much of it as the sum and the inner products need."""

    chunks: list[Chunk]
    sketch: list[Chunk]


class Calculator(ABC, Generic[Chunk]):
    """The server's side: it adds and multiplies, and has no way to decrypt."""

    def receive(self, payload: bytes, parameters: int, sketch_seed: bytes | None) -> Received[Chunk]:
        """Parse an update, or raise `Refused`. With a seed, also add its chunks into buckets with random signs."""
        count = chunk_count(parameters)
        seed = sketch_seed or b""
        # Each run of BUCKETS chunks fills every bucket once, from a random start.
        starts, flips = stream(seed + b"starts", count).tolist(), signs(seed + b"signs", count)
        chunks: list[Chunk] = []
        sketch: dict[int, Chunk] = {}
        for index, chunk in enumerate(self._load(payload, count)):
            chunks.append(self._for_sum(chunk))
            if sketch_seed is not None:
                bucket = (index + starts[index // BUCKETS]) % BUCKETS
                sketch[bucket] = self._add(sketch.get(bucket), chunk, flips[index] > 0)
        return Received(chunks, list(sketch.values()))

    def weighted_sum(self, updates: Sequence[Received[Chunk]], weights: Sequence[int]) -> bytes:
        """The sum under positive integer weights."""
        columns = zip(*(update.chunks for update in updates), strict=True)
        return _joined(self._combine(column, weights) for column in columns)

    def probe(self, payloads: Iterable[bytes], parameters: int, seed: bytes) -> bytes:
        """Random projections of each whole update. Being linear, they show what a squared norm wraps around."""
        count = chunk_count(parameters)
        flips = signs(seed + b"signs", count * PROJECTIONS).reshape(count, PROJECTIONS)
        folds: list[Chunk] = []
        for payload in payloads:
            totals: dict[int, Chunk] = {}
            for chunk, row in zip(self._load(payload, count), flips, strict=True):
                for index, flip in enumerate(row):
                    totals[index] = self._add(totals.get(index), chunk, flip > 0)
            folds += totals.values()
        directions = signs(seed + b"directions", PROJECTIONS * CHUNK).reshape(PROJECTIONS, CHUNK)
        return self._project(folds, directions.astype(np.float64))

    @abstractmethod
    def products(self, updates: Sequence[Received[Chunk]]) -> bytes:
        """The inner products of the updates' sketches, in the order of `pairs`."""

    @abstractmethod
    def _combine(self, chunks: Sequence[Chunk], weights: Sequence[int]) -> bytes: ...

    @abstractmethod
    def _load(self, payload: bytes, count: int) -> Iterator[Chunk]: ...

    @abstractmethod
    def _for_sum(self, chunk: Chunk) -> Chunk:
        """The least of `chunk` that `weighted_sum` needs."""

    @abstractmethod
    def _add(self, total: Chunk | None, chunk: Chunk, positive: bool) -> Chunk:
        """`total` plus or minus `chunk`. It may change `total`, never `chunk`."""

    @abstractmethod
    def _project(self, chunks: Sequence[Chunk], directions: Floats) -> bytes:
        """The inner product of each chunk with a direction, taking the directions in turn."""
