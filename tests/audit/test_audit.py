import shutil
import sqlite3
from base64 import b64decode
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from bract.audit import audit
from bract.crypto.identity import Identity
from bract.ledger.entries import parse_entry, sign_entry
from bract.ledger.store import Store, read_all
from bract.proto.bract_pb2 import Page, ReadRequest
from bract.proto.errors import BractError
from bract.proto.records import Challenge, Intake, Opening, Outcome, Update, Weighing
from bract.strategies.poq import PoQ
from support import SITES, TESTS


def audit_page(folder, page):
    shutil.rmtree(folder / "edited", ignore_errors=True)
    with closing(Store(folder / "edited", writable=True)) as store:
        store.add(page, ReadRequest())
    return audit(folder / "edited")


def with_entries(page, entries):
    return Page(entries=entries, blocks=page.blocks, cosignatures=page.cosignatures)


def test_the_run_folder_and_every_sites_copy_hold(finished, undisturbed):
    assert audit(finished.folder, accept=finished.summary.fingerprint).replayed
    assert {audit(undisturbed.folder(site)).fingerprint for site in SITES} == {undisturbed.charter.fingerprint}
    with pytest.raises(BractError, match="fingerprint is"):
        audit(finished.folder, accept=undisturbed.charter.fingerprint)


EDITS = {
    "signature changed": lambda e, i: [*e[:i], bytes([e[i][0] ^ 1]) + e[i][1:], *e[i + 1 :]],
    "body changed": lambda e, i: [*e[:i], e[i].replace(b'"round":', b'"round": '), *e[i + 1 :]],
    "dropped": lambda e, i: e[:i] + e[i + 1 :],
    "moved to the end": lambda e, i: [*e[:i], *e[i + 1 :], e[i]],
    "swapped with the next": lambda e, i: [*e[:i], *e[i : i + 2][::-1], *e[i + 2 :]],
    "preceded by a repeat": lambda e, i: [*e[:i], e[i - 1], *e[i:]],
    "cut off": lambda e, i: e[:i],
}


@pytest.mark.parametrize("edit", EDITS)
def test_any_changed_dropped_or_reordered_entry_is_named(finished, tmp_path, edit):
    page = read_all(finished.folder)
    entries = list(page.entries)
    assert len(entries) > 40
    for index in range(len(entries)):
        if (edited := EDITS[edit](entries, index)) != entries:
            with pytest.raises(BractError, match=f"broken at entry {index}:"):
                audit_page(tmp_path, with_entries(page, edited))


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("DELETE FROM blocks WHERE number = 2", "block 2"),
        ("UPDATE blocks SET text = replace(text, 'time 1', 'time 2') WHERE number = 2", "block 2: its signature"),
        ("UPDATE blocks SET text = 'x'", "block 1"),
        ("UPDATE blocks SET leaves = 7", "Cannot use"),
        ("DELETE FROM cosignatures WHERE block = 2 AND site != 'trade'", "block 2: 1 sites cosigned it, not 2"),
        ("DELETE FROM cosignatures WHERE block = 4", "unfinished"),
        ("UPDATE cosignatures SET time = time + 1 WHERE site = 'plant'", "cosignature of 'plant' on block 1"),
        ("UPDATE cosignatures SET site = 'trade' WHERE site = 'plant'", "cosignature of 'trade'"),
        ("DELETE FROM entries; DELETE FROM blocks", "entry 0: it is missing"),
        ("DROP TABLE blocks", "Cannot use"),
        ("PRAGMA user_version = 0", "not a ledger"),
        ("PRAGMA user_version = 2", "has format 2"),
    ],
)
def test_an_edited_database_fails(finished, tmp_path, sql, message):
    shutil.copy(finished.folder / "ledger.sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as database:
        database.executescript(sql)
    with pytest.raises(BractError, match=message):
        audit(tmp_path)


def test_a_history_cut_at_a_block_is_unfinished(finished, tmp_path):
    page, size = read_all(finished.folder), audit(finished.folder).log.checkpoints[1].size
    cosignatures = [each for each in page.cosignatures if each.block <= 2]
    with pytest.raises(BractError, match=f"unfinished.*entry {size} is missing"):
        audit_page(tmp_path, Page(entries=page.entries[:size], blocks=page.blocks[:2], cosignatures=cosignatures))


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        (Weighing, {"weights": {"trade": 1024}}, "records weights"),
        (Weighing, {"quality": {"trade": 1, "evening": 0.3, "plant": 0.31}}, "the strategy gives"),
        (Weighing, {"products": [9, 0, 0, 9, 0, 9]}, "other than those the sites decrypted"),
        (Opening, {"bound": 1e6}, "records bound"),
        (Opening, {"sites": ["trade"]}, "records sites"),
        (Challenge, {"sites": ["trade"]}, "records sites"),
        (Intake, {"sites": ["trade", "plant"]}, "does not account"),
        (Intake, {"products": None}, "other than the strategy asks for"),
        (Outcome, {"verdict": "vetoed"}, "records verdict"),
        (Outcome, {"banned": ["plant"]}, "records banned"),
    ],
)
def test_a_properly_signed_lie_by_the_server_is_caught(undisturbed, tmp_path, kind, change, message):
    entries = list(read_all(undisturbed.folder("ledger")).entries)
    index = next(i for i, entry in enumerate(entries) if isinstance(parse_entry(entry).record, kind))
    lie = parse_entry(entries[index]).record.model_copy(update=change)
    forged = sign_entry(Identity.read(undisturbed.folder("server")), undisturbed.charter, lie)
    with pytest.raises(BractError, match=f"entry {index}: .*{message}"):
        audit_page(tmp_path, Page(entries=[*entries[:index], forged]))


def test_another_model_in_the_folder_fails(finished, tmp_path):
    shutil.copy(finished.folder / "ledger.sqlite", tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"another")
    with pytest.raises(BractError, match="not the model that the ledger records"):
        audit(tmp_path)


def test_it_says_so_when_it_cannot_replay_the_strategy(finished, monkeypatch):
    monkeypatch.setattr(PoQ, "version", 99)
    assert "were not replayed" in str(audit(finished.folder))


def test_a_run_stored_in_format_1_still_opens_whole():
    result = audit(TESTS / "audit" / "format-1")
    assert (len(result.log.checkpoints), result.log.transcript.rounds[0][Outcome].verdict) == (3, "accepted")


def test_exported_checkpoints_verify_by_the_exported_keys_alone(undisturbed, tmp_path):
    audit(undisturbed.hub).export(tmp_path)
    keys = {}
    for line in (tmp_path / "keys.txt").read_text().splitlines():
        name, identifier, key = line.split("+", 2)
        keys[name, bytes.fromhex(identifier)] = b64decode(key)
    signers = []
    for number in (1, 2, 3, 4):
        body, signatures = (tmp_path / f"{number}.checkpoint").read_text(encoding="utf-8").split("\n\n")
        for line in signatures.splitlines():
            dash, name, blob = line.split(" ")
            key = keys[name, (blob := b64decode(blob))[:4]]
            assert (dash, blob[:4]) == ("—", sha256(name.encode() + b"\n" + key).digest()[:4])
            header = {1: "", 4: f"cosignature/v1\ntime {int.from_bytes(blob[4:12])}\n"}[key[0]]
            Ed25519PublicKey.from_public_bytes(key[1:]).verify(blob[-64:], f"{header}{body}\n".encode())
            signers.append(key[1:])
    assert signers.count(undisturbed.charter.ledger.party.signing_key) == 4
    assert set(signers) == {
        party.signing_key for name, party in undisturbed.charter.parties.items() if name != "server"
    }


@pytest.mark.parametrize(
    ("damage", "message"),
    [(Path.unlink, "Cannot read the update of"), (lambda path: path.write_text("x"), "has been changed")],
)
def test_a_missing_or_changed_ciphertext_is_named(undisturbed, tmp_path, damage, message):
    kept = shutil.copytree(undisturbed.hub / "server" / "payloads", tmp_path / "kept")
    damage(kept / undisturbed.records(Update)[-1][1].payload)
    with pytest.raises(BractError, match=message):
        audit(undisturbed.folder("trade"), ciphertexts=kept)
