"""The ciphertexts that the server keeps on disk, each under the hash that the ledger has for it."""

from collections.abc import Container, Iterable
from pathlib import Path

from ..proto import files
from ..proto.charter import sha256
from ..proto.errors import BractError


class Payloads:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __contains__(self, digest: str | None) -> bool:
        return digest is not None and (self._folder / digest).is_file()

    def __getitem__(self, digest: str | None) -> bytes:
        if digest not in self:
            raise BractError(
                f"The payload {digest} is missing from {self._folder}.", "Restore the folder from a backup."
            )
        return (self._folder / str(digest)).read_bytes()

    def keep(self, payload: bytes, digest: str | None = None) -> str:
        """Store a payload and return its hash, which the caller may already have worked out."""
        digest = digest or sha256(payload)
        if digest not in self:
            files.write(self._folder / digest, payload, secret=True)
        return digest

    def discard(self, digests: Iterable[str | None]) -> None:
        for digest in filter(None, digests):
            (self._folder / digest).unlink(missing_ok=True)

    def keep_only(self, digests: Container[str | None]) -> None:
        for path in self._folder.glob("*"):
            if path.name not in digests:
                path.unlink()
