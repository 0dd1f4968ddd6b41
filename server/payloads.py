"""The ciphertexts that the server keeps on disk, each under the hash that the ledger has for it."""

import hashlib
from collections.abc import Container, Iterable
from itertools import chain
from pathlib import Path
from uuid import uuid4
from weakref import WeakValueDictionary

from ..proto import files
from ..proto.blobs import Blob, Payload, digest_of
from ..proto.errors import BractError

_SMALL = 2**21
"""A payload of more bytes than this is never in memory whole."""


class Payloads:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._in_use: WeakValueDictionary[str, Blob] = WeakValueDictionary()
        """By file name. One that is discarded stays until a slow site has been sent it."""

    def __contains__(self, digest: str | None) -> bool:
        return digest is not None and (self._folder / digest).is_file()

    def __getitem__(self, digest: str | None) -> Payload:
        if digest is None or digest not in self:
            raise BractError(
                f"The payload {digest} is missing from {self._folder}.", "Restore the folder from a backup."
            )
        blob = self._in_use.setdefault(digest, Blob(self._folder / digest))
        return blob if len(blob) > _SMALL else bytes(blob)

    def gather(self, pieces: Iterable[bytes]) -> Payload:
        """A payload that is gone after its use, unless it is kept. Any thread may call it."""
        start, rest = bytearray(), iter(pieces)
        for piece in rest:
            start += piece
            if len(start) > _SMALL:
                break
        else:
            return bytes(start)
        blob, digest = Blob(self._folder / f".{uuid4().hex}", temporary=True), hashlib.sha256()
        self._in_use[blob.path.name] = blob
        with files.writing(blob.path), files.created(blob.path, secret=True) as file:
            for each in chain([bytes(start)], rest):
                digest.update(each)
                file.write(each)
        blob.digest = digest.hexdigest()
        return blob

    def keep(self, payload: Payload, digest: str | None = None) -> str:
        """Store a payload and return its hash, which the caller may already have worked out."""
        digest = digest or digest_of(payload)
        if digest in self:
            if in_use := self._in_use.get(digest):
                in_use.temporary = False
        elif isinstance(payload, Blob):
            files.replace(payload.path, self._folder / digest)
            payload.path, payload.temporary, self._in_use[digest] = self._folder / digest, False, payload
        else:
            files.write(self._folder / digest, payload, secret=True)
        return digest

    def discard(self, digests: Iterable[str | None]) -> None:
        for digest in filter(None, digests):
            if (in_use := self._in_use.get(digest)) is None:
                (self._folder / digest).unlink(missing_ok=True)
            else:
                in_use.temporary = True

    def keep_only(self, digests: Container[str | None]) -> None:
        self.discard([path.name for path in self._folder.glob("*") if path.name not in digests])

    def sweep(self) -> None:
        """Remove what a killed process was in the middle of."""
        self.discard([path.name for path in self._folder.glob(".*")])
