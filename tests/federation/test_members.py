import json
import shutil

import pytest

import hooks
from bract import federation
from bract.audit import audit
from bract.clients.memory import Memory
from bract.crypto.ckks import CkksCalculator, CkksKey
from bract.crypto.fixed import NORM, length
from bract.crypto.identity import Identity
from bract.proto.errors import BractError
from bract.proto.records import Amendment, Consent, Keys, Opening, Outcome, Proposal, Snapshot, Update, Weighing
from lab import FOUR, Lab
from support import SITES, model_pieces, wait_for


def amend(lab, amendment, approvers, round):
    """Approve as an operator would, while the server waits before `round`."""
    for site in approvers:
        lab.hear(site, f"Amendment {amendment.fingerprint}")
        federation.approve(lab.root / site, accept=amendment.fingerprint)
    wait_for(lambda: sum(each.charter == amendment.fingerprint for _, each in lab.records(Consent)) == len(approvers))
    lab.release(round)


def key_of(lab, site):
    sealed = Memory(lab.root / site / "memory")["key"]["sealed"]
    return CkksKey(Identity.read(lab.root / site).unseal(sealed, purpose=lab.first.key_purpose))


def test_a_late_joiner_needs_a_majority_and_gets_a_snapshot_that_the_server_cannot_read(tmp_path):
    with Lab(tmp_path, rounds=4) as lab:
        lab.hooks = {site: [hooks.gather_momentum()] for site in FOUR}  # so it needs the model before, too
        lab.start_all(server=[hooks.pause(tmp_path, 2, 3), hooks.tap_frames(tmp_path / "tap")])
        lab.await_pause(2)
        amendment = federation.admit(lab.hub, [lab.enroll("office")])
        lab.start("office", charter=amendment)
        lab.hear("office", "office is not a member until the others have approved")
        amend(lab, amendment, ["trade"], 2)
        lab.await_pause(3)
        assert (
            "adds office. It needs the approval of 2 members, and has that of trade"
            in federation.status(lab.hub).amendment
        )
        assert not lab.records(Amendment)
        shared = Memory(tmp_path / "trade" / "memory")["model"]["model"]
        amend(lab, amendment, ["trade", "plant"], 3)
        lab.finish(FOUR)
        assert ["office" in weighing.weights for _, weighing in lab.records(Weighing)] == [False, False, True, True]
        assert [(site, each.model) for site, each in lab.records(Snapshot)] == [
            ("office", lab.records(Outcome)[1][1].model)
        ]
    assert not any(piece in (tmp_path / "tap").read_bytes() for piece in model_pieces(shared))
    assert audit(lab.hub, accept=amendment.fingerprint).redone == 4
    assert set(json.loads((tmp_path / "office" / "summary.json").read_text())["sites"]) == set(FOUR)


def test_a_removed_member_is_turned_away_and_its_key_opens_nothing_new(tmp_path):
    with Lab(tmp_path, FOUR) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 2)])
        lab.await_pause(2)
        amend(lab, federation.remove(lab.hub, ["trade"]), FOUR[1:], 2)
        lab.fails("trade", "trade was removed from the charter")
        lab.finish(FOUR[1:])
        lab.start("trade")
        lab.fails("trade", "trade was removed from the charter")
        assert "Turned away: trade was removed" in lab.output("ledger")
        assert [list(keys.sealed) for _, keys in lab.records(Keys)] == [FOUR, FOUR[1:]]

    parameters = lab.records(Opening)[0][1].parameters

    def opens(site, round):
        (digest,) = [each.payload for author, each in lab.records(Update) if (author, each.round) == ("plant", round)]
        kept = lab.hub / "server" / "payloads"
        server = CkksCalculator((kept / lab.records(Keys)[0][1].evaluation).read_bytes())
        update = server.weighted_sum([server.receive(parameters, (kept / digest).read_bytes())], [1])
        return length(key_of(lab, site).open_sum(update, parameters)) <= NORM

    assert [opens("trade", 1), opens("trade", 2), opens("plant", 2)] == [True, False, True]


def test_a_run_that_waits_for_a_site_that_lost_its_keys_goes_on_with_new_ones(tmp_path):
    with Lab(tmp_path, rounds=4, deadline=2) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 2)])
        lab.await_pause(2)
        lab.kill("plant"), lab.release(2)
        shutil.rmtree(tmp_path / "plant")
        with pytest.raises(BractError, match=r"other keys for plant.*--replace"):
            federation.admit(lab.hub, [lab.enroll("plant")])
        amendment = federation.admit(lab.hub, [tmp_path / "plant"], replace=True)
        for name in ("trade", "evening", "plant"):  # starting with the new charter approves it too
            lab.kill(name), lab.start(name, charter=amendment)
        lab.finish()
        assert [each.verdict for _, each in lab.records(Outcome)] == ["accepted", "unopened", "accepted", "accepted"]
    assert "replaces the keys of plant" in audit(tmp_path / "plant").findings[0]


def test_certificates_are_renewed_and_the_history_stays(undisturbed, tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 2, 3)])
        lab.await_pause(2)
        federation.renew(tmp_path / "plant"), federation.renew(lab.hub)
        amendment = federation.admit(lab.hub, [tmp_path / "plant"])
        amend(lab, amendment, SITES[:2], 2)
        lab.await_pause(3)
        for name in ("ledger", "server", "plant"):
            lab.kill(name), lab.start(name)
        lab.release(3)
        assert lab.finish() == undisturbed.model
        assert len(lab.records(Amendment)) == 1
    assert amendment.changes_from(lab.first) == ", ".join(
        f"renews the certificate of {name}" for name in ("server", "ledger", "plant")
    )


def test_a_wrong_host_name_is_named_and_can_be_corrected(undisturbed, tmp_path):
    with Lab(tmp_path, host="hub.invalid") as lab:
        lab.hooks["trade"] = [hooks.no_name_resolves()]
        lab.start("trade")
        lab.hear("trade", "The ledger's host name 'hub.invalid' is unknown here")
        lab.kill("trade")
        _, lab.first = federation.init(lab.hub, host="localhost")
        lab.start_all(trade=[])
        assert lab.finish() == undisturbed.model
        assert not lab.records(Proposal)


def test_the_terms_cannot_change_once_the_run_has_begun(tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 2)])
        lab.await_pause(2)
        (tmp_path / "plain.toml").write_text('encryption = "none"\n' + (tmp_path / "federation.toml").read_text())
        with pytest.raises(BractError, match="The run has begun, and it changes encryption"):
            federation.init(lab.hub, host="127.0.0.1", config=tmp_path / "plain.toml")
        assert federation.admit(lab.hub, [tmp_path / "trade"]).fingerprint == lab.first.fingerprint
        (lab.hub / "charter.json").write_text("{")
        lab.hear("server", "The charter's file is not proposed")
        lab.release(2)
        assert lab.finish()


def test_a_site_that_nobody_approves_is_told_when_the_run_has_ended(tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 2)])
        lab.await_pause(2)
        lab.start("office", charter=federation.admit(lab.hub, [lab.enroll("office")]))
        lab.hear("server", "adds office"), lab.release(2), lab.finish()
        lab.fails("office", "the run ended before the members had approved office")


def test_a_site_with_other_frozen_weights_is_told_so(tmp_path):
    with Lab(tmp_path, FOUR) as lab:
        lab.start_all(**{site: [hooks.freeze_a_layer_at(site == "office")] for site in FOUR})
        lab.fails("office", "Give it the same pretrained weights")
