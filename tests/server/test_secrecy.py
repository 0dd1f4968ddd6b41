"""What the server and the ledger receive and store, searched for what they must never have."""

import numpy as np
import pytest

from bract.clients.memory import Memory
from bract.crypto.fixed import to_chunks
from bract.crypto.identity import Identity
from support import SITES, Federation, model_pieces, pieces


def held_by(federation, party):
    tap = federation.root / "taps" / party
    return b"".join(path.read_bytes() for path in (tap, *federation.folder(party).rglob("*")) if path.is_file())


def update_pieces(federation):
    found = []
    for site in SITES:
        update = np.fromfile(federation.root / "taps" / f"{site}.update")
        found += pieces(update.tobytes()) + pieces(update.astype("f4").tobytes())
        for round in (1, 2, 3):
            steps = np.fromfile(federation.root / "taps" / f"{site}.{round}.steps")
            for order in (steps, np.concatenate([*to_chunks(steps)])):
                found += pieces(order.astype("i4").tobytes()) + pieces(order.tobytes(), 64)
    return found


def trained_pieces(federation):
    return model_pieces((federation.folder("trade") / "model.safetensors").read_bytes())


def key_pieces(federation):
    found = []
    for site in SITES:
        identity, memory = Identity.read(federation.folder(site)), Memory(federation.folder(site) / "memory")
        found += pieces(identity.unseal(memory["key"]["sealed"], purpose=federation.charter.key_purpose)[1000:])
        for secret in (identity.signing_secret, identity.sealing_secret):
            found += [secret, secret.hex().encode()]
    return found


@pytest.mark.parametrize("party", ["server", "ledger"])
@pytest.mark.parametrize("secrets", [key_pieces, update_pieces, trained_pieces])
def test_no_key_update_or_model_is_received_or_stored(tapped, party, secrets):
    held = held_by(tapped, party)
    assert len(held) > {"server": 5_000_000, "ledger": 30_000}[party]
    assert not any(piece in held or piece.hex().encode() in held for piece in secrets(tapped))


def test_the_search_finds_what_is_there(tapped, tmp_path):
    at_a_site = held_by(tapped, "trade")
    assert all(piece in at_a_site for piece in trained_pieces(tapped))
    assert any(piece in at_a_site for piece in key_pieces(tapped))
    with Federation(tmp_path, settings={"encryption": "none"}) as plain:
        plain.start_all()
        plain.finish()
    at_the_server = held_by(plain, "server")
    assert any(piece in at_the_server for piece in update_pieces(plain))
    # And encryption changes no bit of the model, at any site.
    assert (
        len({(each.folder(site) / "model.safetensors").read_bytes() for each in (tapped, plain) for site in SITES}) == 1
    )


def test_one_sites_ciphertext_reaches_the_server_and_no_one_else(tapped):
    ciphertext = pieces(Memory(tapped.folder("plant") / "memory")["update"]["payload"][1000:])
    holders = [party for party in ("server", "ledger", *SITES) if ciphertext[0] in held_by(tapped, party)]
    assert holders == ["server", "plant"]


def test_neither_the_server_nor_the_ledger_loaded_torch(tapped):
    assert (tapped.root / "taps" / "server").exists()
    assert not (tapped.root / "taps" / "torch").exists()
