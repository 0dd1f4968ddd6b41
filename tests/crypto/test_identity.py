import pytest

from bract.crypto.identity import Identity, seal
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
