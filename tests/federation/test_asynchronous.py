import signal

import pytest

import hooks
from bract import federation
from bract.audit import audit
from bract.clients.learner import Learner
from bract.clients.participant import Participant
from bract.proto.records import Intake, Offer, Opening, Outcome, Snapshot, Vote, Weighing
from lab import FOUR, Lab
from support import SITES, wait_for

REPUTATION = {"strategy.name": "reputation", "strategy.silence": 1}


def test_a_site_votes_and_cosigns_while_it_trains_is_refused_as_too_old_and_catches_up(tmp_path):
    with Lab(tmp_path, FOUR, rounds=5, **REPUTATION, **{"strategy.oldest": 2}) as lab:
        lab.start_all(office=[hooks.hold(Learner, "carry_on", tmp_path, "train")], server=[hooks.pause(tmp_path, 5)])
        lab.await_pause(5)
        lab.hear("office", "Round 4 of 5")
        assert not any(site == "office" for site, _ in lab.records(Offer))
        lab.release(5)
        wait_for(lambda: "Yet to offer: office." in federation.status(lab.hub).doing)
        (tmp_path / "train").touch()
        lab.finish()
    assert [offer.base for site, offer in lab.records(Offer) if site == "office"] == [0, 4]
    assert lab.records(Opening)[-1][1].refused == ["office"]
    assert [len(weighing.weights) for _, weighing in lab.records(Weighing)] == [3, 3, 3, 3, 4]
    assert any(site == "office" and vote.round < 5 and vote.accept for site, vote in lab.records(Vote))
    audited = audit(lab.hub)
    assert audited.replayed and audited.redone == 5 and "too old" in audited.findings[0]
    assert all("office" in signed for signed in audited.log.cosignatures[:4])
    assert not lab.records(Snapshot)


def test_no_round_waits_for_a_slow_voter_or_a_dead_site_and_both_come_back(tmp_path):
    sites = [*FOUR, "shop"]
    with Lab(tmp_path, sites, rounds=5, **REPUTATION) as lab:
        idle, slow = (
            hooks.hold(Learner, "carry_on", tmp_path, "train"),
            hooks.hold(Participant, "vote", tmp_path, "vote"),
        )
        lab.start_all(office=[idle, slow], shop=[idle], server=[hooks.pause(tmp_path, 2, 3, 4)])
        lab.await_pause(2), lab.kill("shop"), lab.release(2), lab.await_pause(3)
        assert (tmp_path / "vote.waits").exists()
        (tmp_path / "vote").touch(), (tmp_path / "train").touch(), lab.release(3), lab.await_pause(4)
        lab.start("shop")
        wait_for(lambda: federation.status(lab.hub).sites["shop"].connected)
        lab.release(4)
        lab.finish()
    assert "Going on without" not in lab.output("server")
    assert [site for site, _ in lab.records(Snapshot)] == ["shop"]
    assert {site for _, intake in lab.records(Intake) for site in intake.sites} == {*sites}


@pytest.mark.parametrize("name", ["server", "trade"])
def test_a_party_killed_at_every_step_carries_on(tmp_path, name):
    (marks := tmp_path / "marks").mkdir()

    def revive():
        if lab.processes[name].exitcode == -signal.SIGKILL:
            lab.start(name)
        return all(lab.processes[each].exitcode not in (None, -signal.SIGKILL) for each in ("server", *SITES))

    with Lab(tmp_path, rounds=4, **REPUTATION) as lab:
        lab.start_all(**{name: [hooks.die_at_every_step(marks, name, (0, 2))]})
        wait_for(revive)
        lab.finish()
    assert (marks / ("server after opening" if name == "server" else "trade before offer")).exists()
    assert [outcome.verdict for _, outcome in lab.records(Outcome)].count("accepted") >= 3


def test_a_member_is_admitted_while_the_server_waits_for_offers_and_follows_the_momentum(tmp_path):
    with Lab(tmp_path, rounds=4, **REPUTATION) as lab:
        lab.hooks = {site: [hooks.gather_momentum()] for site in FOUR}
        lab.hooks["plant"].append(hooks.hold(Learner, "carry_on", tmp_path, "train"))
        lab.start_all()
        wait_for(lambda: len(lab.records(Offer)) == 2)
        amendment = federation.admit(lab.hub, [lab.enroll("office")])
        lab.start("office", charter=amendment)
        for site in ("trade", "plant"):
            lab.hear(site, f"Amendment {amendment.fingerprint}")
            federation.approve(lab.root / site, accept=amendment.fingerprint)
        lab.hear("server", "Round 2 of 4 is accepted")
        (tmp_path / "train").touch()
        lab.finish(FOUR)
    assert [*lab.records(Weighing)[0][1].weights] == ["trade", "evening", "office"]
