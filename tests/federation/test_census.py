"""What rests on several sites together: the statistics' sum, the shared width and the gate."""

import math
import signal

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import hooks
from bract.audit import audit
from bract.clients.learner import Learner
from bract.crypto import wide
from bract.crypto.ckks import CkksCalculator, CkksKey, generate_keys
from bract.proto.errors import BractError
from bract.proto.records import Census, Opening, Outcome, Snapshot, Statistics, Vote, Weighing
from bract.report.gate import GateResult
from bract.strategies import FedAvg, start
from digits import digits_config
from lab import FOUR, Lab
from own import Federation, own_config
from roads import reactions, reactions_config, rings, saved, traffic
from support import SITES, small_config, wait_for

TABULAR = {"name": "tabular", "target": "yield", "features": ["heat", "pressure"], "hidden": 4}


@pytest.fixture(scope="module")
def keys():
    secret, evaluation = generate_keys()
    return CkksKey(secret), CkksCalculator(evaluation)


@given(st.lists(st.floats(1e-25, 1e68) | st.floats(-1e68, -1e-25), min_size=3, max_size=3))
def test_numbers_of_any_size_add_up_under_encryption(keys, values):
    key, calculator = keys
    received = [calculator.receive(wide.DIGITS, key.encrypt(wide.to_digits(np.array([each])))) for each in values]
    digits = key.open_sum(calculator.weighted_sum(received, [1, 1, 1]), wide.DIGITS)[: wide.DIGITS]
    assert wide.from_digits(digits)[0] == pytest.approx(math.fsum(values), rel=1e-14, abs=1e-45)


def test_the_census_outlives_kills_hides_each_site_and_reaches_a_latecomer(tmp_path):
    (marks := tmp_path / "marks").mkdir()

    def revive(done):
        for name in ("server", "trade"):
            if lab.processes[name].exitcode == -signal.SIGKILL:
                lab.start(name)
        return done()

    with Lab(tmp_path, FOUR, task=TABULAR, deadline=2) as lab:
        for seed, site in enumerate(FOUR):
            saved(reactions(100, seed), tmp_path / f"{site}.csv")
        lab.sites = SITES
        dying = {name: [hooks.die_at_every_step(marks, name, (0,))] for name in ("server", "trade")}
        lab.start_all(trade=dying["trade"], server=[*dying["server"], hooks.pause(tmp_path, 2)])
        wait_for(lambda: revive((tmp_path / "paused-2").exists))
        lab.start("office", "--set", "optimizer=scg", "--set", "hidden=5")
        lab.hear("office", "Round 1 of 3")
        lab.release(2)
        wait_for(lambda: revive(lambda: lab.processes["server"].exitcode == lab.processes["trade"].exitcode == 0))
        lab.finish(FOUR)
    assert {"server after census", "trade before statistics", "trade before ready"} <= {m.name for m in marks.iterdir()}
    assert [census.sites for _, census in lab.records(Census)] == [SITES]
    assert [site for site, _ in lab.records(Snapshot)] == ["office"] and (tmp_path / "office/own.safetensors").exists()
    heat = np.concatenate([reactions(100, seed)["heat"][np.arange(100) % 10 < 7] for seed in range(3)])
    scaling = safetensors.numpy.load_file(tmp_path / "office/model.safetensors")["scaling"]
    assert scaling[:, 0] == pytest.approx([heat.mean(), heat.std()], rel=1e-9)
    kept = lab.hub / "server/payloads" / lab.records(Statistics)[0][1].payload
    assert kept.stat().st_size > 50_000 and audit(lab.hub).redone == 3
    kept.write_bytes(b"other")
    with pytest.raises(BractError, match="not the statistics of"):
        audit(lab.hub)


def test_sites_refuse_a_census_of_too_few(tmp_path, monkeypatch):
    monkeypatch.setattr("bract.server.census.Census", lambda sites, sum: Census(sites=sites[:2], sum=sum))
    with pytest.raises(BractError, match="too few sites to hide each other"):
        Federation(reactions_config(tmp_path), encryption="none")


@pytest.mark.parametrize("factor", [1e9, -1])
def test_false_statistics_stop_the_run_before_it_trains(tmp_path, monkeypatch, factor):
    def lie(learner, *given, **more):
        honest(learner, *given, **more)
        learner.statistics[0] *= factor if learner.name == "c" else 1

    honest = Learner.__init__
    monkeypatch.setattr(Learner, "__init__", lie)
    with pytest.raises(BractError, match=r"do not fit the column 'heat'.*task.ranges"):
        Federation(reactions_config(tmp_path), encryption="none")
    monkeypatch.undo()
    monkeypatch.setattr(start, "check_census", None)
    ranges = {"heat": [9.7e5, 1.03e6], "pressure": [-0.001, 0.001]}
    run = Federation(reactions_config(tmp_path), encryption="none", rounds=1, task__ranges=ranges)
    assert run.state["scaling"][0, 0] == 1e6 and run.verdicts == {"accepted"}


def test_units_that_two_contributors_hold_stay_out_of_every_sum(tmp_path, monkeypatch):
    """Three of five hold six units, and one of the three is shut out from round 2."""

    def weigh(self, state, evidence):
        return state, {site: float(site != "e" or evidence.round == 1) for site in evidence.sites}

    monkeypatch.setattr(FedAvg, "weigh", weigh)
    config = reactions_config(tmp_path, "abcde", **{"sites.a.hidden": 3, "sites.b.hidden": 4, "sites.e.hidden": 9})
    run = Federation(config, rounds=3, strategy__name="fedavg", task__rehearsal=0, veto_tolerance=100)
    assert [(round[Opening].width, bool(round[Weighing].sum)) for round in run.rounds] == [
        (6, True),
        (6, False),
        (4, True),
    ]
    assert run.rounds[1][Outcome].cause == "width"
    first, last = run.changes(1, "outer")[0], run.changes(3, "outer")[0]
    assert first.all() and last[:4].all() and not last[4:].any() and run.error(1, "outer") < 1e-4
    assert not run.trained[1]["a"]["outer"][3:].any()


def test_a_site_that_trains_far_harder_is_not_taken_for_an_attacker(tmp_path):
    config = reactions_config(tmp_path, **{"task.optimizer": "adam", "task.steps": 1, "sites.c.optimizer": "lm"})
    run = Federation(config, encryption="none", rounds=1, sites__c__steps=30, task__rehearsal=0, task__weight_decay=0)
    first = [float((state["inner"] - run.before[1]["inner"]).norm()) for state in run.trained[1].values()]
    assert max(first) > 3 * np.median(first) and all(round[Weighing].sum for round in run.rounds)


def test_without_encryption_every_unit_is_shared(tmp_path):
    run = Federation(reactions_config(tmp_path, **{"sites.c.hidden": 9}), rounds=1, encryption="none")
    assert run.state["outer"].shape == (9, 3) and run.state["outer"].all()


def test_an_asynchronous_run_trains_after_its_census(tmp_path):
    config = reactions_config(tmp_path, "abcd", **{"sites.a.hidden": 4, "strategy.name": "reputation"})
    run = Federation(config, rounds=6, strategy__silence=1)
    assert np.mean([site.metrics(run.model)["accuracy"] for site in run.sites.values()]) > 0.7


def _on_files(folder, table, **task):
    lines = [f"sites.{site}.data = {str(saved(table, folder / 'all.csv'))!r}" for site in "abc"]
    (folder / "all.toml").write_text("\n".join([*lines, *(f"task.{key} = {value!r}" for key, value in task.items())]))
    return folder / "all.toml"


GATED = {
    "mae": small_config,
    "ade": lambda folder: _on_files(folder, traffic(), name="trajectory", steps=2),
    "macro_f1": lambda folder: _on_files(folder, rings(200), name="labelling", steps=2),
    "accuracy": digits_config,
}


@pytest.mark.parametrize("metric", GATED)
def test_every_task_judges_the_gate_on_its_validation_data(tmp_path, metric):
    gate = {"metric": metric} | ({"at_most": 1e9} if metric in ("mae", "ade") else {"at_least": 0})
    run = Federation(GATED[metric](tmp_path), encryption="none", gate=gate, rounds=5)
    (round,) = run.rounds
    tested = {name: site.metrics(run.model)[metric] for name, site in run.sites.items()}
    assert round[Outcome].passed and tested != {name: vote.figure for name, vote in round.all(Vote).items()}


@pytest.mark.parametrize("figures", [(9, 9, 0.5, 0.5), (0.95, 0.95, 0.95, 0.3)])
def test_a_gate_that_the_majority_or_the_mean_fails_uses_up_the_budget(tmp_path, monkeypatch, figures):
    monkeypatch.setattr(Learner, "figure", lambda self, model: figures[int(self.name[-1])])
    run = Federation(own_config(tmp_path, "Blobs"), encryption="none", gate={"metric": "accuracy", "at_least": 0.9})
    assert len(run.rounds) == 3
    assert "budget of 3 rounds ended" in GateResult.of(run.transcript).verdict("finished", 3)


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        ({"metric": "acuracy", "at_least": 0.9}, "Did you mean 'accuracy'"),
        ({"metric": "accuracy", "at_least": 90}, "such as 0.9"),
        ({"metric": "mae", "at_least": 1}, "Give at_most"),
        ({"metric": "accuracy"}, "at_least or at_most"),
    ],
)
def test_a_wrong_gate_is_named_before_any_training(tmp_path, gate, words):
    with pytest.raises(BractError, match=words):
        Federation(own_config(tmp_path, "Blobs"), gate=gate)
