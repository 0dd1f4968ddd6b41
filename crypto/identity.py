"""A party's own keys: one to sign, one to unseal, one to vouch for its TLS certificates."""

import secrets
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey
from pydantic import ConfigDict, Field

from ..proto import files
from ..proto.charter import Key, Party
from ..proto.errors import Refused
from ..proto.schema import Frozen, parse_document
from ..proto.text import read_text
from .certificates import new_authority, self_sign, subject

FILE = "identity.json"
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class Identity(Frozen):
    model_config = ConfigDict(hide_input_in_errors=True)

    format: Literal[1] = 1
    name: str
    signing_secret: Key = Field(repr=False)
    sealing_secret: Key = Field(repr=False)
    authority_secret: str = Field(repr=False)
    authority: str

    @classmethod
    def ensure(cls, folder: Path, name: str) -> Self:
        """The identity in `folder`, made on first use."""
        if not (folder / FILE).exists():
            authority_secret, authority = new_authority()
            identity = cls(
                name=name,
                signing_secret=secrets.token_bytes(32),
                sealing_secret=secrets.token_bytes(32),
                authority_secret=authority_secret,
                authority=authority,
            )
            identity._write(folder)
        return cls.read(folder)

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE
        text = read_text(path, limit=2**20)
        return parse_document(cls, text, source=path, kind="an identity", remedy="Restore it from a backup.")

    def renew(self, folder: Path) -> Self:
        """Give the authority new dates. Its key stays, so what it issues verifies under the old certificate too."""
        renewed = self.model_copy(update={"authority": self_sign(self.authority_secret, subject(self.authority))})
        renewed._write(folder)
        return renewed

    def _write(self, folder: Path) -> None:
        files.write(folder / FILE, self.model_dump_json().encode(), secret=True)

    @property
    def party(self) -> Party:
        return _party(self.signing_secret, self.sealing_secret, self.authority)

    def sign(self, message: bytes) -> bytes:
        return _signer(self.signing_secret).sign(message)

    def unseal(self, sealed: bytes, *, purpose: bytes) -> bytes:
        try:
            return _SUITE.decrypt(sealed, X25519PrivateKey.from_private_bytes(self.sealing_secret), info=purpose)
        except (InvalidTag, ValueError):
            raise Refused(f"it was not sealed to {self.name}") from None


_signer = lru_cache(Ed25519PrivateKey.from_private_bytes)


@lru_cache
def _party(signing_secret: bytes, sealing_secret: bytes, authority: str) -> Party:
    return Party(
        signing_key=_signer(signing_secret).public_key().public_bytes_raw(),
        sealing_key=X25519PrivateKey.from_private_bytes(sealing_secret).public_key().public_bytes_raw(),
        authority=authority,
    )


def seal(secret: bytes, to: Party, *, purpose: bytes) -> bytes:
    """Encrypt for one party alone (HPKE, RFC 9180)."""
    return _SUITE.encrypt(secret, X25519PublicKey.from_public_bytes(to.sealing_key), info=purpose)


def verify(party: Party, signature: bytes, message: bytes) -> None:
    """libsodium is twice as fast at this as OpenSSL, and refuses the weak keys that anyone can sign for."""
    try:
        VerifyKey(party.signing_key).verify(message, signature)
    except CryptoError:
        raise Refused("its signature does not match") from None
