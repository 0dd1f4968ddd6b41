"""The run's key, which one site deals and every site holds. It is only ever stored or sent sealed."""

from ..crypto.cipher import SiteKey
from ..crypto.ckks import CkksKey, belong_together, generate_keys
from ..crypto.identity import Identity, seal
from ..crypto.plain import PlainKey
from ..proto.charter import sha256
from ..proto.errors import Refused
from ..proto.membership import Membership
from ..proto.records import Keys
from .memory import Memory


class KeyRing:
    """It holds the key that the ledger has in force, and no other."""

    def __init__(self, identity: Identity, membership: Membership, memory: Memory) -> None:
        self._identity, self._membership, self._memory = identity, membership, memory
        self._opened: tuple[Keys, SiteKey] | None = None

    def deal(self) -> tuple[Keys, list[bytes]]:
        """The record of the keys, and each member's sealed key followed by the evaluation keys."""
        charter, dealing = self._membership.charter, self._membership.dealing
        if self._identity.name != dealing.dealer or charter.terms.encryption != "ckks":
            raise Refused("this site deals no key")
        if self._memory["dealt"].get("dealing number") != (number := str(dealing.number).encode()):
            secret, evaluation = generate_keys()
            self._memory["dealt"] = {"dealing number": number, "evaluation keys": evaluation} | {
                site: seal(secret, party, purpose=charter.key_purpose) for site, party in charter.members.items()
            }
        sealed = {site: self._memory["dealt"][site] for site in charter.members}
        evaluation = self._memory["dealt"]["evaluation keys"]
        digests = {site: sha256(key) for site, key in sealed.items()}
        return Keys(dealing=dealing.number, evaluation=sha256(evaluation), sealed=digests), [
            *sealed.values(),
            evaluation,
        ]

    @property
    def lacks_key(self) -> bool:
        keys = self._membership.keys
        return bool(keys and sha256(self._memory["key"].get("sealed", b"")) != keys.sealed[self._identity.name])

    def accept(self, payloads: list[bytes]) -> None:
        """Take the sealed key, if it works with the evaluation keys that the server was given."""
        keys, dealer = self._membership.keys, self._membership.dealing.dealer
        if not keys or [*map(sha256, payloads)] != [keys.sealed[self._identity.name], keys.evaluation]:
            raise Refused(f"the keys are not those that {dealer} signed")
        try:
            if not belong_together(self._open(payloads[0]), payloads[1]):
                raise Refused("a known inner product comes out wrong")
        except Refused as refusal:
            raise Refused(f"the key that {dealer} dealt does not work: {refusal}") from None
        self._memory["key"] = {"sealed": payloads[0]}

    @property
    def key(self) -> SiteKey:
        if self._membership.charter.terms.encryption == "none":
            return PlainKey()
        keys = self._membership.keys
        if not self._opened or self._opened[0] is not keys:
            if not keys or self.lacks_key:
                raise Refused("this site has not been given the key")
            self._opened = keys, self._open(self._memory["key"]["sealed"])
        return self._opened[1]

    def _open(self, sealed: bytes) -> SiteKey:
        return CkksKey(self._identity.unseal(sealed, purpose=self._membership.charter.key_purpose))
