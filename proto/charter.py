"""The charter: the terms of a run and everyone's public keys, accepted by its fingerprint."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from . import text
from .config import LEDGER, SERVER, SiteName, Terms
from .errors import Refused
from .schema import Frozen, parse_document

FILE = "charter.json"
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Key = Annotated[bytes, Field(min_length=32, max_length=32)]


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_text(path: Path) -> str:
    """A charter's text as it was written, whatever a mail or an editor has done to its line ends."""
    return text.read_text(path, limit=2**20).strip() + "\n"


class Party(Frozen):
    """The public half of an identity."""

    signing_key: Key
    sealing_key: Key
    authority: str = Field(max_length=1000)
    """The PEM certificate that issues this party's TLS certificates, and no one else's."""

    @property
    def fingerprint(self) -> str:
        """What two people compare to know that the keys are the same."""
        return sha256(self.signing_key + self.sealing_key)[:32]


class Service(Frozen):
    address: str = Field(pattern=r"^([A-Za-z0-9_.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\]):[0-9]{1,5}$")
    party: Party


class Charter(Frozen):
    format: Literal[1] = 1
    terms: Terms
    strategy_version: int
    server: Service
    ledger: Service
    members: dict[SiteName, Party]
    founding: Digest | None = None
    """In an amended charter, the fingerprint of the run's first."""
    revision: int = Field(0, ge=0, lt=2**31)

    _text: str | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _check_parties(self) -> Self:
        self.terms.check_members(self.members)
        if bool(self.founding) != bool(self.revision):
            raise ValueError("an amended charter has both a founding and a revision")
        owners: dict[bytes | str, str] = {}
        for name, party in self.parties.items():
            for key in (party.signing_key, party.sealing_key, party.authority):
                if (owner := owners.setdefault(key, name)) != name:
                    raise ValueError(f"{name} has a key of {owner}. Enroll each site in a folder of its own.")
        return self

    @classmethod
    def parse(cls, text: str, source: object = "The text") -> Self:
        charter = parse_document(cls, text, source=source, kind="a charter", remedy=f"Get {FILE} from the hub.")
        charter._text = text
        return charter

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_text(path), path)

    @cached_property
    def text(self) -> str:
        """The exact text that was accepted. A later release may write the same charter otherwise."""
        return self._text or self.model_dump_json(indent=1) + "\n"

    @cached_property
    def fingerprint(self) -> str:
        return sha256(self.text.encode())

    @property
    def run(self) -> str:
        """What names the run through all its amendments."""
        return self.founding or self.fingerprint

    @property
    def services(self) -> dict[str, Service]:
        return {SERVER: self.server, LEDGER: self.ledger}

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
        return f"bract key v1 {self.run}".encode()

    @property
    def dealer(self) -> str:
        """The site that makes the key, unless the server has to turn to another."""
        return self.terms.anchor or next(iter(self.members))

    def has(self, name: str, party: Party) -> bool:
        """Whether this party stands here under this name, with this or another certificate."""
        return name in self.parties and self.parties[name].signing_key == party.signing_key

    def check_amends(self, earlier: "Charter") -> None:
        """Raise `Refused` unless this may follow `earlier`. Members, addresses and certificates can change."""
        if self.run != earlier.run or self.revision <= earlier.revision:
            raise Refused("it is not a later revision of this run's charter")
        if changed := [key for key, value in self.terms if value != getattr(earlier.terms, key)]:
            raise Refused(f"it changes {', '.join(changed)}, and no amendment can change the terms")
        if self.strategy_version != earlier.strategy_version:
            raise Refused("it changes the strategy's version")
        if not all(self.has(name, service.party) for name, service in earlier.services.items()):
            raise Refused("it changes the server's or the ledger's key")

    def changes_from(self, earlier: "Charter") -> str:
        changes = [f"removes {name}" for name in earlier.members if name not in self.members]
        for name, party in self.parties.items():
            if (before := earlier.parties.get(name)) is None:
                changes.append(f"adds {name}")
            elif party.model_copy(update={"authority": before.authority}) != before:
                changes.append(f"replaces the keys of {name}")
            elif party != before:
                changes.append(f"renews the certificate of {name}")
        for name, service in self.services.items():
            if service.address != earlier.services[name].address:
                changes.append(f"moves the {name} to {service.address}")
        return ", ".join(changes) or "changes nothing"
