import os
import shutil
import signal
import subprocess

import pytest

import hooks
from bract.federation import status
from bract.ledger.store import read_all
from bract.proto.records import Answer, Dealing, Intake, Keys, Outcome, Sketch, Snapshot, Update, Vote, Weighing
from lab import FOUR, Lab
from support import SITES, records, wait_for

STEPS = {
    "server": ["founding", "opening", "challenge", "intake", "weighing", "outcome", "end"],
    "trade": ["ready", "keys", "update", "sketch", "answer", "vote", "result", "cosignature", "last cosignature"],
}
STEPS["ledger"] = [*STEPS["server"], *STEPS["trade"][:-1]]


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.slow
def test_a_party_killed_at_every_step_carries_on_to_the_same_model(undisturbed, tmp_path, name):
    (marks := tmp_path / "marks").mkdir()

    def revive():
        if lab.processes[name].exitcode == -signal.SIGKILL:
            lab.start(name)
        return all(lab.processes[each].exitcode not in (None, -signal.SIGKILL) for each in ("server", *SITES))

    with Lab(tmp_path) as lab:
        lab.start_all(**{name: [hooks.die_at_every_step(marks, name, (0, 2))]})
        wait_for(revive)
        assert lab.finish() == undisturbed.model
    expected = {f"{name} {when} {step}" for step in STEPS[name] for when in ("before", "after")}
    # A site that returns to an end that the others have already made final signs nothing more.
    assert {mark.name for mark in marks.iterdir()} ^ expected <= {"trade after last cosignature"}


def test_a_dead_site_costs_one_deadline_even_if_the_server_restarts_and_then_catches_up(tmp_path):
    with Lab(tmp_path, FOUR, rounds=5, deadline=2) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 2, 4, 5)])
        lab.await_pause(2)
        lab.kill("office"), lab.release(2), lab.await_pause(4)
        lab.kill("server"), lab.start("server"), lab.release(4), lab.await_pause(5)
        assert lab.output("server").count("Going on without office") == 1
        assert "nothing before the deadline of 2 s" in status(lab.hub).sites["office"].note
        lab.start("office")
        wait_for(lambda: status(lab.hub).sites["office"].connected)
        lab.hear("office", "Round 4 of 5")
        lab.release(5)
        assert lab.finish()
        assert ["office" in intake.sites for _, intake in lab.records(Intake)][:4] == [True, False, False, False]
        assert [site for site, _ in lab.records(Snapshot)] == ["office"]


@pytest.mark.parametrize(
    ("kind", "verdict"), [(Update, "unopened"), (Sketch, "unopened"), (Answer, "accepted"), (Vote, "accepted")]
)
def test_a_site_rejoins_in_the_middle_of_a_round_with_nothing_but_its_keys(tmp_path, kind, verdict):
    with Lab(tmp_path) as lab:
        lab.start_all(plant=[hooks.freeze_after(kind, 2, tmp_path / "frozen")])
        wait_for((tmp_path / "frozen").exists)
        lab.kill("plant"), lab.hooks.pop("plant")
        (tmp_path / "plant").rename(tmp_path / "lost"), (tmp_path / "plant").mkdir()
        shutil.copy(tmp_path / "lost" / "identity.json", tmp_path / "plant")
        lab.start("plant")
        lab.finish()
        assert [outcome.verdict for _, outcome in lab.records(Outcome)] == ["accepted", verdict, "accepted"]


def test_a_site_that_was_away_at_the_end_can_be_given_the_model(tmp_path):
    with Lab(tmp_path, FOUR, deadline=2) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 2)])
        lab.await_pause(2)
        lab.kill("office"), lab.release(2)
        model = lab.finish(SITES)
        lab.start("office")
        lab.fails("office", "The run ended while office was away", "Copy another site's model.safetensors")
        (tmp_path / "office" / "model.safetensors").write_text("another"), lab.start("office")
        lab.fails("office", "model.safetensors is not its model")
        shutil.copy(tmp_path / "plant" / "model.safetensors", tmp_path / "office")
        lab.start("office")
        assert lab.finish() == model


def test_below_quorum_the_run_waits_past_the_deadline_and_says_why(undisturbed, tmp_path):
    with Lab(tmp_path, deadline=1) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 2)])
        lab.await_pause(2)
        lab.kill("plant"), lab.release(2)  # two of three are a majority, but too few to hide each other in a sum
        lab.hear("server", "Step train waits for plant (not connected), and cannot go on")
        now = status(tmp_path / "trade")
        assert (now.round, [site.connected for site in now.sites.values()]) == (2, [True, True, False])
        assert "below its quorum" in now.doing
        lab.start("plant")
        lab.hear("server", "That wait is over")
        assert lab.finish() == undisturbed.model


def test_training_may_take_longer_than_the_deadline(tmp_path):
    with Lab(tmp_path, FOUR, deadline=2) as lab:
        lab.start_all(**{site: [hooks.train_slowly(2.5 + 0.5 * (site == "office"), 2)] for site in FOUR})
        lab.finish()
        assert [intake.left_out for _, intake in lab.records(Intake)] == [{}] * 3


def test_the_time_that_the_ledger_is_away_counts_against_no_site(tmp_path):
    with Lab(tmp_path, FOUR, deadline=3) as lab:
        lab.start_all(office=[hooks.train_slowly(1.5, 2)])
        wait_for(lambda: sum(update.round == 2 for _, update in lab.records(Update)) >= 3)
        lab.kill("ledger")
        wait_for(lambda: "It waits for the ledger. The ledger is not running" in status(lab.hub).doing)
        lab.hear("office", "The ledger is not running")
        lab.start("ledger")
        lab.finish()
        assert [intake.left_out for _, intake in lab.records(Intake)] == [{}] * 3


def test_another_site_deals_the_key_if_the_first_never_comes(tmp_path):
    with Lab(tmp_path, FOUR, deadline=2) as lab:
        for name in ("ledger", "server", *FOUR[1:]):
            lab.start(name)
        assert lab.finish(FOUR[1:])
        assert [
            (dealing.dealer, site)
            for (_, dealing), (site, _) in zip(lab.records(Dealing), lab.records(Keys), strict=True)
        ] == [("evening", "evening")]
        assert lab.output("server").count("Going on without trade") == 1


@pytest.mark.parametrize("how", ["--restore", "by itself", "with the server's disk"])
def test_a_lost_ledger_is_restored_even_from_an_old_copy_and_loses_nothing(undisturbed, tmp_path, how):
    with Lab(tmp_path) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 2), hooks.freeze_after(Weighing, 3, tmp_path / "frozen")])
        lab.await_pause(2)
        shutil.copytree(tmp_path / "plant", tmp_path / "old")
        lab.release(2)
        wait_for((tmp_path / "frozen").exists)
        wait_for(lambda: len(records(tmp_path / "trade", Weighing)) == 3)
        lab.kill("ledger"), lab.kill("server")
        before = list(read_all(lab.hub / "ledger").entries)
        for path in (lab.hub / "ledger").glob("ledger.sqlite*"):
            path.unlink()
        if how == "with the server's disk":  # all but its keys. Only the sites know of the weighing
            shutil.rmtree(lab.hub / "server" / "payloads")
            for path in (lab.hub / "server").glob("ledger.sqlite*"):
                path.unlink()
        if how != "by itself":
            (lab.hub / "ledger" / "ledger.sqlite").write_text("damaged")
        lab.start("ledger", *([] if how == "by itself" else ["--restore", tmp_path / "old"]))
        lab.start("server")
        assert lab.finish() == undisturbed.model
        assert list(read_all(lab.hub / "ledger").entries)[: len(before)] == before


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if os.getuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder]).returncode:
        pytest.skip("it needs the right to mount a small disk")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("name", ["ledger", "server", "plant"])
def test_a_full_disk_is_named_and_loses_nothing(undisturbed, small_disk, tmp_path, name):
    with Lab(tmp_path) as lab:
        own = lab.folder(name)
        own.symlink_to(shutil.move(own, small_disk))
        lab.start_all(server=[hooks.pause(tmp_path, 2)])
        lab.await_pause(2)
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(48 * 2**20))
        lab.release(2)
        lab.fails(name, "free space, and run the command again")
        assert any(words in lab.output(name) for words in ("No space left on device", "disk is full"))
        (small_disk / "filler").unlink()
        lab.start(name)
        assert lab.finish() == undisturbed.model
