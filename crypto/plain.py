"""`encryption = "none"`: the same integers and the same arithmetic, in the open."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..proto.errors import Refused
from .cipher import Calculator, Received, SiteKey
from .fixed import CHUNK, Floats


def _read(payload: bytes, dtype: str, count: int) -> Floats:
    if len(payload) != (size := count * np.dtype(dtype).itemsize):
        raise Refused(f"it has {len(payload)} bytes, not {size}")
    return np.frombuffer(payload, dtype).astype(np.float64)


def _write(steps: Floats) -> bytes:
    return steps.clip(-(2**31), 2**31 - 1).astype("<i4").tobytes()


class PlainKey(SiteKey):
    def open_numbers(self, payload: bytes, count: int) -> Floats:
        return _read(payload, "<f8", count)

    def _encrypt(self, chunk: Floats) -> bytes:
        return _write(chunk)

    def _open_sum(self, payload: bytes, count: int) -> Floats:
        return _read(payload, "<i4", count * CHUNK).reshape(count, CHUNK)


class PlainCalculator(Calculator[Floats]):
    def products(self, updates: Sequence[Received[Floats]]) -> bytes:
        sketches = np.stack([np.concatenate(update.sketch) for update in updates])
        return bytes((sketches @ sketches.T)[np.triu_indices(len(updates))].astype("<f8"))

    def _combine(self, chunks: Sequence[Floats], weights: Sequence[int]) -> bytes:
        return _write(np.dot(weights, chunks))

    def _load(self, payload: bytes, count: int) -> Iterator[Floats]:
        return iter(_read(payload, "<i4", count * CHUNK).reshape(count, CHUNK))

    def _for_sum(self, chunk: Floats) -> Floats:
        return chunk

    def _add(self, total: Floats | None, chunk: Floats, positive: bool) -> Floats:
        signed = chunk if positive else -chunk
        return signed if total is None else total + signed

    def _project(self, chunks: Sequence[Floats], directions: Floats) -> bytes:
        return np.array([chunk @ directions[i % len(directions)] for i, chunk in enumerate(chunks)], "<f8").tobytes()
