import pytest

from bract.crypto.identity import Identity, seal, verify
from bract.proto.errors import Refused


def test_an_identity_is_made_once_and_is_its_owners_alone(tmp_path):
    identity = Identity.ensure(tmp_path, "a")
    assert Identity.ensure(tmp_path, "a") == identity
    assert (tmp_path / "identity.json").stat().st_mode & 0o077 == 0
    assert "PRIVATE" not in repr(identity) + identity.party.model_dump_json()


def test_a_sealed_key_opens_for_its_site_and_run_only(tmp_path):
    a, b = Identity.ensure(tmp_path / "a", "a"), Identity.ensure(tmp_path / "b", "b")
    sealed = seal(b"key", a.party, purpose=b"run 1")
    assert a.unseal(sealed, purpose=b"run 1") == b"key"
    for identity, purpose in ((b, b"run 1"), (a, b"run 2")):
        with pytest.raises(Refused):
            identity.unseal(sealed, purpose=purpose)


def test_a_signature_of_any_other_length_or_under_a_weak_key_is_refused(tmp_path):
    identity = Identity.ensure(tmp_path, "a")
    verify(identity.party, signature := identity.sign(b"word"), b"word")
    for wrong, message in ((signature[:-1], b"word"), (signature + b"w", b"ord"), (b"", b"word")):
        with pytest.raises(Refused):
            verify(identity.party, wrong, message)
    neutral = (1).to_bytes(32, "little")  # under this key, OpenSSL takes one signature for every message
    with pytest.raises(Refused):
        verify(identity.party.model_copy(update={"signing_key": neutral}), neutral + bytes(32), b"word")
