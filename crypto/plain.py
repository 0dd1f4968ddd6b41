"""`encryption = "none"`: the same integers and the same arithmetic, in the open."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..proto.blobs import Payload, blocks
from ..proto.errors import Refused
from .cipher import Calculator, SiteKey, add_plain
from .fixed import CHUNK, Floats


def _require_size(payload: Payload, size: int) -> None:
    if len(payload) != size:
        raise Refused(f"it has {len(payload)} bytes, not {size}")


def _read(payload: bytes, dtype: str, count: int) -> Floats:
    _require_size(payload, count * np.dtype(dtype).itemsize)
    return np.frombuffer(payload, dtype).astype(np.float64)


def _read_chunks(payload: bytes, count: int) -> Floats:
    return _read(payload, "<i4", count * CHUNK).reshape(count, CHUNK)


def _write_chunk(steps: Floats) -> bytes:
    return steps.clip(-(2**31), 2**31 - 1).astype("<i4").tobytes()


class PlainKey(SiteKey):
    def _encrypt(self, chunks: Iterable[Floats], count: int, *, for_products: bool) -> Iterator[bytes]:
        return map(_write_chunk, chunks)

    def _open(self, payload: bytes, count: int, *, for_products: bool) -> Floats:
        return _read_chunks(payload, count)

    def _open_numbers(self, payload: bytes, counts: list[int]) -> Floats:
        return _read(payload, "<f8", sum(counts))


class PlainCalculator(Calculator[Floats]):
    def _load(self, payload: Payload, count: int, *, for_products: bool) -> Iterator[Floats]:
        _require_size(payload, 4 * CHUNK * count)
        for block in blocks(payload, 4 * CHUNK):
            yield _read(block, "<i4", CHUNK)

    def _for_sum(self, chunk: Floats) -> Floats:
        return chunk

    def _add(self, total: Floats | None, chunk: Floats, positive: bool) -> Floats:
        return add_plain(total, chunk, positive)

    def _combine(self, columns: Iterable[Sequence[Floats]], weights: Sequence[int]) -> Iterator[bytes]:
        return (_write_chunk(np.dot(weights, chunks)) for chunks in columns)

    def _multiply(self, sketches: Sequence[list[Floats]], order: list[tuple[int, int]]) -> bytes:
        rows = np.reshape(sketches, (len(sketches), -1))
        return bytes((rows @ rows.T)[*np.transpose(order)].astype("<f8"))

    def _project(self, chunks: Sequence[Floats], directions: Floats) -> bytes:
        return np.array([chunk @ directions[i % len(directions)] for i, chunk in enumerate(chunks)], "<f8").tobytes()
