"""The charter: the terms of a run and everyone's public keys, accepted by its fingerprint."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, ValidationError

from .config import LEDGER, MAX_SITES, SERVER, SiteName, Terms
from .errors import BractError
from .files import read_text
from .schema import Frozen

FILE = "charter.json"
Key = Annotated[bytes, Field(min_length=32, max_length=32)]


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Party(Frozen):
    """The public half of an identity."""

    signing_key: Key
    sealing_key: Key
    authority: str
    """The PEM certificate that issues this party's TLS certificates, and no one else's."""


class Service(Frozen):
    address: str
    party: Party


class Charter(Frozen):
    format: Literal[1] = 1
    terms: Terms
    strategy_version: int
    server: Service
    ledger: Service
    members: dict[SiteName, Party] = Field(min_length=1, max_length=MAX_SITES)

    _text: str | None = PrivateAttr(None)

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            charter = cls.model_validate_json(text)
        except ValidationError as error:
            problem = error.errors()[0]
            raise BractError(
                f"This is not a charter of format 1: {'.'.join(map(str, problem['loc']))} {problem['msg']}.",
                "Get the charter again, or upgrade Bract.",
            ) from None
        charter._text = text
        return charter

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_text(path, limit=2**21))

    @cached_property
    def text(self) -> str:
        """The exact text that was accepted. A later release may write the same charter otherwise."""
        return self._text or self.model_dump_json(indent=1) + "\n"

    @cached_property
    def fingerprint(self) -> str:
        return sha256(self.text.encode())

    @cached_property
    def parties(self) -> dict[str, Party]:
        return {SERVER: self.server.party, LEDGER: self.ledger.party, **self.members}

    @property
    def quorum(self) -> int:
        """More than half the members."""
        return len(self.members) // 2 + 1

    @property
    def key_purpose(self) -> bytes:
        """Binds a sealed key to this run."""
        return f"bract key v1 {self.fingerprint}".encode()

    @property
    def dealer(self) -> str:
        """The site that makes the run's key."""
        return self.terms.anchor or next(iter(self.members))
