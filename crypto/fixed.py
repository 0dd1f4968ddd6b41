"""Updates as integers. Sums of integers are exact, so every site decrypts the same bits and no noise."""

import hashlib
import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

NORM = 2**20
"""The norm of an update that just meets the round's bound. The step is the bound divided by this."""
TOTAL_WEIGHT = 2**10
"""What a round's integer weights add up to, but for rounding."""
CHUNK = 8192
"""The values in one ciphertext."""


def length(vector: Floats) -> float:
    """The Euclidean norm, without BLAS, whose last bits depend on its thread count."""
    return math.sqrt(float(np.einsum("i,i", vector, vector)))


def quantise(update: Floats, bound: float) -> tuple[Floats, Floats]:
    """Clip to `bound` and round to whole steps. Returns the steps, and the residue to add to the next update."""
    step = bound / NORM
    exact = update * (min(1.0, bound / (length(update) or bound)) / step)
    steps = np.rint(exact)
    exact -= steps
    exact *= step
    return steps, exact


def chunk_count(parameters: int) -> int:
    return -(-parameters // CHUNK)


def stream(seed: bytes, size: int) -> NDArray[np.uint8]:
    """Bytes drawn from `seed`, the same in every release of every library."""
    return np.frombuffer(hashlib.shake_128(seed).digest(size), np.uint8)


def signs(seed: bytes, count: int) -> NDArray[np.int8]:
    return np.unpackbits(stream(seed, -(-count // 8)))[:count].view(np.int8) * np.int8(2) - np.int8(1)


def to_chunks(steps: Floats) -> Iterator[Floats]:
    """One chunk a ciphertext, each with its signs flipped and its values turned by a fixed public pattern.

    Neighbouring rows of a weight matrix resemble each other, and a sketch that added them as they
    are would be far off. The pattern hides nothing and changes no inner product.
    """
    for index, (flip, turn) in enumerate(zip(*_pattern(chunk_count(len(steps))), strict=True)):
        chunk = steps[index * CHUNK :][:CHUNK]
        yield np.roll((chunk if len(chunk) == CHUNK else np.pad(chunk, (0, CHUNK - len(chunk)))) * flip, turn)


def from_chunks(chunks: Floats) -> Floats:
    """Undo `to_chunks` on a row a chunk, in place. The padding stays, because a cheat can put values there too."""
    for chunk, flip, turn in zip(chunks, *_pattern(len(chunks)), strict=True):
        chunk[:] = np.roll(chunk, -turn) * flip
    return chunks.reshape(-1)


@lru_cache(maxsize=1)
def _pattern(chunks: int) -> tuple[NDArray[np.int8], list[int]]:
    turns = stream(b"bract turns v1", 2 * chunks).view("<u2") % CHUNK
    return signs(b"bract flips v1", chunks * CHUNK).reshape(chunks, CHUNK), turns.tolist()
