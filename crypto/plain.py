"""`encryption = "none"`: the same integers and the same arithmetic, in the open."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..proto.errors import Refused
from .cipher import Calculator, SiteKey, add_plain
from .fixed import CHUNK, Floats


def _read(payload: bytes, dtype: str, count: int) -> Floats:
    if len(payload) != (size := count * np.dtype(dtype).itemsize):
        raise Refused(f"it has {len(payload)} bytes, not {size}")
    return np.frombuffer(payload, dtype).astype(np.float64)


def _read_chunks(payload: bytes, count: int) -> Floats:
    return _read(payload, "<i4", count * CHUNK).reshape(count, CHUNK)


def _write_chunk(steps: Floats) -> bytes:
    return steps.clip(-(2**31), 2**31 - 1).astype("<i4").tobytes()


class PlainKey(SiteKey):
    def _encrypt(self, chunk: Floats, *, for_products: bool) -> bytes:
        return _write_chunk(chunk)

    def _open(self, payload: bytes, count: int, *, for_products: bool) -> Floats:
        return _read_chunks(payload, count)

    def _open_numbers(self, payload: bytes, counts: list[int]) -> Floats:
        return _read(payload, "<f8", sum(counts))


class PlainCalculator(Calculator[Floats]):
    def _load(self, payload: bytes, count: int, *, for_products: bool) -> Iterator[Floats]:
        return iter(_read_chunks(payload, count))

    def _for_sum(self, chunk: Floats) -> Floats:
        return chunk

    def _add(self, total: Floats | None, chunk: Floats, positive: bool) -> Floats:
        return add_plain(total, chunk, positive)

    def _combine(self, chunks: Sequence[Floats], weights: Sequence[int]) -> bytes:
        return _write_chunk(np.dot(weights, chunks))

    def _multiply(self, sketches: Sequence[list[Floats]], order: list[tuple[int, int]]) -> bytes:
        rows = np.reshape(sketches, (len(sketches), -1))
        return bytes((rows @ rows.T)[*np.transpose(order)].astype("<f8"))

    def _project(self, chunks: Sequence[Floats], directions: Floats) -> bytes:
        return np.array([chunk @ directions[i % len(directions)] for i, chunk in enumerate(chunks)], "<f8").tobytes()
