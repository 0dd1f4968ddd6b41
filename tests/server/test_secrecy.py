"""What the server and the ledger receive and store, searched for what they must never have."""

import numpy as np
import pytest

from bract.clients.memory import Memory
from bract.crypto.fixed import to_chunks
from bract.crypto.identity import Identity
from lab import Lab
from support import SITES, model_pieces, pieces


def held_by(lab, party):
    tap = lab.root / "taps" / party
    return b"".join(path.read_bytes() for path in (tap, *lab.folder(party).rglob("*")) if path.is_file())


def update_pieces(lab):
    found = []
    for site in SITES:
        update = np.fromfile(lab.root / "taps" / f"{site}.update")
        found += pieces(update.tobytes()) + pieces(update.astype("f4").tobytes())
        for round in (1, 2, 3):
            steps = np.fromfile(lab.root / "taps" / f"{site}.{round}.steps")
            for order in (steps, np.concatenate([*to_chunks(steps)])):
                found += pieces(order.astype("i4").tobytes()) + pieces(order.tobytes(), 64)
    return found


def trained_pieces(lab):
    return model_pieces((lab.folder("trade") / "model.safetensors").read_bytes())


def key_pieces(lab):
    found = []
    for site in SITES:
        identity, memory = Identity.read(lab.folder(site)), Memory(lab.folder(site) / "memory")
        found += pieces(identity.unseal(memory["key"]["sealed"], purpose=lab.charter.key_purpose)[1000:])
        for secret in (identity.signing_secret, identity.sealing_secret):
            found += [secret, secret.hex().encode()]
    return found


@pytest.mark.parametrize("party", ["server", "ledger"])
@pytest.mark.parametrize("secrets", [key_pieces, update_pieces, trained_pieces])
def test_no_key_update_or_model_is_received_or_stored(undisturbed, party, secrets):
    held = held_by(undisturbed, party)
    assert len(held) > {"server": 5_000_000, "ledger": 30_000}[party]
    assert not any(piece in held or piece.hex().encode() in held for piece in secrets(undisturbed))


def test_the_search_finds_what_is_there(undisturbed, tmp_path):
    at_a_site = held_by(undisturbed, "trade")
    assert all(piece in at_a_site for piece in trained_pieces(undisturbed))
    assert any(piece in at_a_site for piece in key_pieces(undisturbed))
    with Lab(tmp_path, encryption="none") as plain:
        plain.start_tapped()
        plain.finish()
    at_the_server = held_by(plain, "server")
    assert any(piece in at_the_server for piece in update_pieces(plain))
    # And encryption changes no bit of the model, at any site.
    assert (
        len({(each.folder(site) / "model.safetensors").read_bytes() for each in (undisturbed, plain) for site in SITES})
        == 1
    )


def test_one_sites_ciphertext_reaches_the_server_and_no_one_else(undisturbed):
    ciphertext = pieces(Memory(undisturbed.folder("plant") / "memory")["update"]["payload"][1000:])
    holders = [party for party in ("server", "ledger", *SITES) if ciphertext[0] in held_by(undisturbed, party)]
    assert holders == ["server", "plant"]
