"""Each way to cheat is refused at once, or caught by the audit, and the cheat is named."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

import cheats
import hooks
from bract import federation
from bract.audit import audit
from bract.crypto.identity import Identity
from bract.proto.errors import BractError
from bract.proto.records import Abstention, Amendment, Keys, Outcome, Update, Vote, Weighing
from lab import FOUR, Lab
from support import SITES


def audit_as_outsider(lab):
    """From a site's copy and the kept ciphertexts, and no key."""
    (desk := lab.root / "auditor").mkdir()
    shutil.copy(lab.root / "trade" / "ledger.sqlite", desk)
    return audit(
        desk, accept=lab.first.fingerprint, ciphertexts=shutil.copytree(lab.hub / "server" / "payloads", desk / "kept")
    )


def assert_sites_stop_with_proof(lab, fault, finding):
    for site in lab.sites:
        lab.fails(site, finding, f"At fault: {fault}.", "bract audit")
        with pytest.raises(BractError, match=f"{re.escape(finding)}.* At fault: {fault}"):
            audit(lab.root / site / "proof", accept=lab.first.fingerprint)


def test_an_honest_server_passes_the_outsiders_audit(undisturbed):
    assert audit_as_outsider(undisturbed).redone == audit(undisturbed.hub).redone == 3


def test_a_stranger_is_turned_away_even_with_a_charter_of_its_own(undisturbed, tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 2)])
        lab.enroll("office"), lab.start("office")
        lab.fails("office", "The charter does not name office")
        members = lab.first.members | {"office": Identity.read(tmp_path / "office").party}
        lab.start(
            "office",
            charter=lab.forge(members),
        )
        for service in ("server", "ledger"):
            lab.hear("office", f"The {service} refuses the certificate of office: it is not in the {service}'s charter")
        lab.release(2)
        assert lab.finish() == undisturbed.model
        assert not (tmp_path / "office" / "memory").exists()


def test_a_site_cannot_speak_for_another(tmp_path):
    with Lab(tmp_path, FOUR) as lab:
        lab.start_all(office=[cheats.speaks_for("plant")])
        lab.finish()
        assert "Refused office: its signature is not that of plant" in lab.output("ledger")
        assert not lab.records(Abstention)
        (finding,) = audit(tmp_path / "plant").findings
        assert re.match("Round 2, office: left out: .*in another's name", finding)


def test_a_replayed_update_is_left_out(tmp_path):
    with Lab(tmp_path, FOUR) as lab:
        lab.start_all(office=[cheats.replays_its_update()])
        lab.finish()
    assert audit(tmp_path / "plant").findings == [
        "Round 2, office: left out: it replayed the update that office signed in round 1."
    ]


def test_a_false_decryption_is_outvoted_and_on_record(undisturbed, tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(trade=[cheats.decrypts_falsely()])
        assert lab.finish() == undisturbed.model
    assert audit(tmp_path / "plant").findings == [
        "Round 2, trade: answered otherwise than the majority on the inner products."
    ]


@pytest.mark.parametrize(
    ("old", "new"), [('"ckks"', '"none"'), ('"rounds": 3', '"rounds": 4'), ('"evening"', '"other"')]
)
def test_a_site_refuses_a_charter_file_that_was_changed(tmp_path, old, new):
    lab = Lab(tmp_path)
    (tmp_path / "changed.json").write_text(lab.first.text.replace(old, new))
    with pytest.raises(BractError, match="another charter, or has been changed"):
        federation.run_client(
            tmp_path / "trade", charter=tmp_path / "changed.json", accept=lab.first.fingerprint, data=""
        )


@pytest.mark.parametrize("ledger_helps", [False, True])
@pytest.mark.parametrize("change", ["members", "terms"])
def test_the_server_can_neither_add_a_member_nor_turn_encryption_off(tmp_path, change, ledger_helps):
    puppet = json.loads(Identity.ensure(tmp_path / "puppet", "puppet").party.model_dump_json())
    changes, finding = {
        "members": ({"puppet": puppet}, "too few members have consented"),
        "terms": ({"encryption": "none"}, "it changes encryption"),
    }[change]
    with Lab(tmp_path) as lab:
        server = [cheats.no_scruples(), cheats.amends_alone({change: changes})]
        lab.start_all(server=server, ledger=[cheats.no_scruples()] * ledger_helps)
        if ledger_helps:
            assert_sites_stop_with_proof(lab, "server", finding)
        else:
            lab.hear("ledger", f"Refused server: {finding}")
            assert not lab.records(Amendment)
        assert (len(lab.records(Keys)), len(lab.records(Update))) == (1, 3)


def test_a_site_takes_no_part_under_an_earlier_charter_than_it_accepted(tmp_path):
    """A hub could found the run with a puppet in it, and show the sites an "amendment" without."""
    with Lab(tmp_path, FOUR) as lab:
        shown = lab.forge({site: lab.first.members[site] for site in SITES})
        lab.start("ledger"), lab.start("server"), lab.start("office")
        for site in SITES:
            lab.start(site, charter=shown)
        lab.hear("server", "this site's operator has not accepted the charter in force")
        assert not lab.records(Keys)


@pytest.mark.parametrize("weights", [{"trade": 400, "evening": 312, "plant": 312}, {"plant": 1024}])
def test_sites_stop_at_weights_other_than_the_strategys_and_decrypt_nothing(tmp_path, weights):
    with Lab(tmp_path) as lab:
        lab.start_all(server=[cheats.no_scruples(), cheats.records_weights(weights)])
        assert_sites_stop_with_proof(lab, "server", f"the server records weights {weights}")
        assert {vote.round for _, vote in lab.records(Vote)} == {1}


@pytest.mark.parametrize(
    ("strategy", "weights", "verdict"), [("poq", [1023], "vetoed"), ("fedavg", [400, 312, 312], "accepted")]
)
def test_a_sum_that_is_not_the_recorded_one_is_caught_from_the_ciphertexts(tmp_path, strategy, weights, verdict):
    with Lab(tmp_path, **{"strategy.name": strategy}) as lab:
        lab.start_all(server=[cheats.sums_with(weights)])
        lab.finish()
        assert lab.records(Outcome)[1][1].verdict == verdict
    with pytest.raises(BractError, match=r"is not the weighted sum of their updates\. At fault: server"):
        audit_as_outsider(lab)


def test_a_forged_inner_product_is_caught_from_the_ciphertexts(tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(server=[cheats.forges_products()])
        lab.finish()
    with pytest.raises(BractError, match=r"is not the inner products of their updates\. At fault: server"):
        audit_as_outsider(lab)


@pytest.mark.parametrize("ledger_helps", [False, True])
def test_no_site_decrypts_a_second_sum_for_one_round(undisturbed, tmp_path, ledger_helps):
    with Lab(tmp_path) as lab:
        lab.start_all(
            server=[cheats.no_scruples(), cheats.offers_a_second_sum()], ledger=[cheats.no_scruples()] * ledger_helps
        )
        finding = "server already has a record of kind weighing in round 2"
        if ledger_helps:
            assert_sites_stop_with_proof(lab, "server", finding)
        else:
            assert lab.finish() == undisturbed.model
            assert f"Refused server: {finding}" in lab.output("ledger")
        assert "replies: {}" in lab.output("server")
        assert all("the server's ciphertext is not the one on the ledger" in lab.output(site) for site in SITES)


def test_two_histories_are_found_when_copies_are_compared(tmp_path):
    """The hub and evening finish one run with trade, and from the same first round another with plant."""
    terms = {"min_contributors": 2, "deadline": 2}
    with Lab(tmp_path / "a", **terms) as lab:
        lab.start_all(server=[hooks.pause(lab.root, 2)])
        lab.await_pause(2)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    for history, victim in (("a", "trade"), ("b", "plant")):
        with Lab(tmp_path / history, [victim, "evening"], **terms) as lab:
            lab.start_all(server=[hooks.pause(lab.root, 3)])
            lab.await_pause(3)
            shutil.copytree(lab.root / victim, tmp_path / f"{victim} after round 2")
            lab.release(3), lab.finish()
    with pytest.raises(BractError, match="two histories") as caught:
        audit(tmp_path / "a" / "trade", compare=[tmp_path / "b" / "plant"])
    assert re.findall(r"(\w+) \(", caught.value.cause) == ["ledger", "server", "evening"]

    # And a site that has seen one stops as soon as it is shown the other.
    shutil.rmtree(tmp_path / "b" / "trade"), shutil.move(tmp_path / "trade after round 2", tmp_path / "b" / "trade")
    with Lab(tmp_path / "b", ["trade"], **terms) as lab:
        lab.start("ledger"), lab.start("trade")
        lab.fails("trade", "signed it for another history", "At fault: ledger")
    with pytest.raises(BractError, match=r"broken at block 3.*At fault: ledger"):
        audit(tmp_path / "b" / "trade" / "proof")


def test_a_ledger_that_cuts_its_history_short_is_named(tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 3)])
        lab.await_pause(3)
        lab.kill("ledger")
        with closing(sqlite3.connect(lab.hub / "ledger" / "ledger.sqlite")) as database:
            database.executescript(
                "DELETE FROM entries WHERE position >= (SELECT length(leaves) / 32 FROM blocks WHERE number = 1);"
                "DELETE FROM blocks WHERE number > 1; DELETE FROM cosignatures WHERE block > 1"
            )
        lab.hooks["ledger"] = [cheats.takes_nothing_back()]
        lab.start("ledger")
        for name in ("server", *SITES):
            lab.fails(name, "its history is cut short", "1 blocks of its 2", "At fault: ledger.")
        assert len(lab.records(Weighing)) == 1
    with pytest.raises(BractError, match=f"The copy in {lab.hub} is cut short: .*trade has"):
        audit(lab.hub, compare=[tmp_path / "trade"])


def test_a_ledger_that_drops_what_it_acknowledged_is_named(tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(ledger=[cheats.drops_updates_of("plant")])
        lab.fails("plant", "acknowledges a record of kind update, and then does not show it", "At fault: ledger.")


def test_a_dealer_whose_keys_do_not_work_is_replaced(undisturbed, tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(trade=[cheats.deals_unmatched_keys()])
        assert lab.finish() == undisturbed.model
        assert "plant cannot use the key that trade dealt" in lab.output("server")
        assert [site for site, _ in lab.records(Keys)] == ["trade", "evening"]


def test_a_false_snapshot_is_refused_and_another_site_asked(undisturbed, tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 3)], evening=[cheats.shares_another_model()])
        lab.await_pause(3)
        lab.kill("plant")
        for group in ("model", "candidate"):
            next((tmp_path / "plant" / "memory").glob(f"*/{group}")).unlink()
        lab.start("plant"), lab.release(3)
        assert lab.finish() == undisturbed.model
        assert "the snapshot is not the model on the ledger" in lab.output("plant")
