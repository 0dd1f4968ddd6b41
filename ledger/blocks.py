"""A block: a C2SP checkpoint, signed by the ledger and cosigned by the sites as witnesses."""

import time
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

from ..crypto.identity import Identity, verify
from ..proto.bract_pb2 import Block, Cosignature
from ..proto.charter import Charter, Party
from ..proto.config import LEDGER
from ..proto.errors import Refused

_LOG_KEY, _WITNESS_KEY = b"\x01", b"\x04"  # C2SP's signature types


@dataclass(frozen=True)
class Checkpoint:
    """The first three lines are C2SP's; the others are extension lines."""

    origin: str
    size: int
    root: bytes
    number: int
    previous: bytes
    """The hash of the previous block's text, or zeros."""
    milliseconds: int

    @property
    def text(self) -> str:
        return (
            f"{self.origin}\n{self.size}\n{b64encode(self.root).decode()}\n"
            f"block {self.number}\nprevious {b64encode(self.previous).decode()}\ntime {self.milliseconds}\n"
        )

    @property
    def hash(self) -> bytes:
        return sha256(self.text.encode()).digest()

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            origin, size, root, _, number, _, previous, _, milliseconds = text.split()
            checkpoint = cls(origin, int(size), b64decode(root), int(number), b64decode(previous), int(milliseconds))
        except ValueError:
            raise Refused("it is not a checkpoint") from None
        if checkpoint.text != text or not 0 <= checkpoint.milliseconds < 10**14:
            raise Refused("it is not a checkpoint")
        return checkpoint


def origin(charter: Charter) -> str:
    return f"bract/{charter.run}"


def cosign(identity: Identity, checkpoint: Checkpoint) -> Cosignature:
    now = int(time.time())
    return Cosignature(
        block=checkpoint.number,
        site=identity.name,
        time=now,
        signature=identity.sign(_statement(checkpoint, now)),
    )


def verify_cosignature(party: Party, cosignature: Cosignature, checkpoint: Checkpoint) -> None:
    verify(party, cosignature.signature, _statement(checkpoint, cosignature.time))


def signed_note(charter: Charter, block: Block, cosignatures: Iterable[Cosignature]) -> str:
    """The block as a C2SP signed note, which other transparency tools read."""
    signatures = {LEDGER: block.signature} | {
        each.site: each.time.to_bytes(8) + each.signature for each in cosignatures
    }
    lines = []
    for party, signature in signatures.items():
        name, identifier, _ = _key(charter, party)
        lines.append(f"\u2014 {name} {b64encode(identifier + signature).decode()}\n")
    return f"{block.text}\n{''.join(lines)}"


def verifier_keys(charter: Charter) -> list[str]:
    """The keys that check those notes, as C2SP writes them: the ledger's, then the witnesses'."""
    keys = (_key(charter, party) for party in (LEDGER, *charter.members))
    return [f"{name}+{identifier.hex()}+{b64encode(key).decode()}" for name, identifier, key in keys]


def _key(charter: Charter, party: str) -> tuple[str, bytes, bytes]:
    """A key's name, its ID, and the key behind its type."""
    name, kind = (origin(charter), _LOG_KEY) if party == LEDGER else (f"{origin(charter)}/{party}", _WITNESS_KEY)
    key = kind + charter.parties[party].signing_key
    return name, sha256(name.encode() + b"\n" + key).digest()[:4], key


def _statement(checkpoint: Checkpoint, seconds: int) -> bytes:
    return f"cosignature/v1\ntime {seconds}\n{checkpoint.text}".encode()
