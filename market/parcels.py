"""Named arrays as bytes, for what one member seals to another."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ..proto.errors import Refused

Arrays = dict[str, NDArray[Any]]


def pack(**values: NDArray[Any] | bytes) -> bytes:
    """The same values always give the same bytes."""
    arrays = {key: np.frombuffer(each, np.uint8) if isinstance(each, bytes) else each for key, each in values.items()}
    return safetensors.numpy.save({key: np.ascontiguousarray(each) for key, each in arrays.items()})


@contextmanager
def unpacked(parcel: bytes, what: str) -> Iterator[Arrays]:
    """Whatever is missing or wrong in it becomes `Refused`."""
    try:
        yield safetensors.numpy.load(parcel)
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError, IndexError):
        raise Refused(f"{what} is malformed") from None


def whole(array: NDArray[Any], low: int, high: int, length: int | None = None) -> NDArray[np.int64]:
    """A list of whole numbers from `low` to below `high`, or `ValueError`."""
    if array.dtype.kind not in "iu" or array.shape != (array.size if length is None else length,):
        raise ValueError
    if array.size and not low <= array.min() <= array.max() < high:
        raise ValueError
    return array.astype(np.int64)
