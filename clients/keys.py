"""The run's key, which one site deals and every site holds. It is only ever stored or sent sealed."""

from functools import cached_property

from ..crypto.cipher import SiteKey
from ..crypto.ckks import CkksKey, generate_keys
from ..crypto.identity import Identity, seal
from ..crypto.plain import PlainKey
from ..proto.charter import Charter, sha256
from ..proto.errors import Refused
from ..proto.records import Keys
from .memory import Memory


class KeyRing:
    def __init__(self, identity: Identity, charter: Charter, memory: Memory) -> None:
        self._identity, self._charter, self._memory = identity, charter, memory

    def deal(self) -> tuple[Keys, list[bytes]]:
        """The record of the keys, and each member's sealed key followed by the evaluation keys."""
        charter = self._charter
        if self._identity.name != charter.dealer or charter.terms.encryption != "ckks":
            raise Refused("this site deals no key")
        if not self._memory["dealt"]:
            secret, evaluation = generate_keys()
            self._memory["dealt"] = {"evaluation keys": evaluation} | {
                site: seal(secret, party, purpose=charter.key_purpose) for site, party in charter.members.items()
            }
        sealed = {site: self._memory["dealt"][site] for site in charter.members}
        evaluation = self._memory["dealt"]["evaluation keys"]
        record = Keys(evaluation=sha256(evaluation), sealed={site: sha256(key) for site, key in sealed.items()})
        return record, [*sealed.values(), evaluation]

    def accept(self, record: Keys, sealed: bytes) -> None:
        if sha256(sealed) != record.sealed.get(self._identity.name):
            raise Refused("the sealed key is not the one that the dealer signed")
        if not self._memory["key"]:
            self._memory["key"] = {"sealed": sealed}

    @cached_property
    def key(self) -> SiteKey:
        if self._charter.terms.encryption == "none":
            return PlainKey()
        if not self._memory["key"]:
            raise Refused("this site has not been given the key")
        return CkksKey(self._identity.unseal(self._memory["key"]["sealed"], purpose=self._charter.key_purpose))
