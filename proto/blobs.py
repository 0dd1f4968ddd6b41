"""Payloads that stay in a file, so that the server's memory does not grow with the model or the sites."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO


class Blob:
    def __init__(self, path: Path, *, temporary: bool = False) -> None:
        """A temporary one's file goes when the last reference to it does."""
        self.path, self.temporary = path, temporary

    def __del__(self) -> None:
        if self.temporary:
            self.path.unlink(missing_ok=True)

    def __len__(self) -> int:
        return self.path.stat().st_size

    def __bytes__(self) -> bytes:
        return self.path.read_bytes()

    @cached_property
    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


Payload = bytes | Blob
Gather = Callable[[Iterable[bytes]], Payload]
"""Makes one payload of pieces."""


def joined(pieces: Iterable[bytes]) -> bytes:
    """Unlike `join`, it holds one piece at a time, and so touches half the memory."""
    whole = io.BytesIO()
    whole.writelines(pieces)
    return whole.getvalue()


def digest_of(payload: Payload) -> str:
    return payload.digest if isinstance(payload, Blob) else hashlib.sha256(payload).hexdigest()


def opened(payload: Payload) -> BinaryIO:
    return payload.path.open("rb") if isinstance(payload, Blob) else io.BytesIO(payload)


def blocks(payload: Payload, size: int) -> Iterator[bytes]:
    with opened(payload) as file:
        yield from iter(partial(file.read, size), b"")
