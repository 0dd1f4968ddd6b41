import json
import subprocess

import numpy as np
import pytest

from bract.clients.conduct import Conduct
from bract.clients.learner import Learner
from bract.proto.errors import BractError
from bract.proto.records import Challenge, Weighing
from bract.simulation.arena import DEFAULT, arena, fight
from bract.simulation.arena.results import loss
from bract.simulation.attacks import Scene, make_conduct
from bract.simulation.attacks.disguises import shaped
from bract.simulation.rivals import RIVALS, rival
from bract.strategies.stock import Stock
from digits import bout, digits_config
from support import BRACT, shared, small_config

FOUR = (1, 2, 3, 4)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return digits_config(tmp_path_factory.mktemp("digits"))


@pytest.fixture(scope="module")
def mnist(tmp_path_factory):
    config = digits_config(tmp_path_factory.mktemp("mnist"), shared("mnist"), sites=10, rounds=14)
    config.write_text(config.read_text().replace("dirichlet = 1", "dirichlet = 0.3"))
    return config, bout(config, strategy__name="fedavg").run()


def rounds_of(run):
    contest = fight._Fight(run, fight.ATTACKS.find(run.attack) if run.attack else Conduct)
    return contest.run().model, contest._ring.transcript.closed


def test_the_arena_gives_the_model_and_the_weights_of_real_processes_under_encryption(finished, tmp_path):
    score = bout(small_config(tmp_path)).run()
    assert score.model == (finished.folder / "model.safetensors").read_bytes()
    assert score.weights == {name: site.weight for name, site in finished.summary.sites.items()}


@pytest.mark.parametrize(
    "settings",
    [
        {"strategy__name": "poq"},
        {"strategy__name": "poq", "task__hidden": 330, "rounds": 2},
        {"strategy__name": "poq", "scoring": "open"},
        {"strategy__name": "multi-krum"},
        {"strategy__name": "geometric-median"},
        {"strategy__name": "fltrust", "anchor": "site-2"},
    ],
    ids=str,
)
def test_encryption_gives_the_same_weights_and_they_keep_an_attacker_down(digits, settings):
    runs = [rounds_of(bout(digits, "ipm", [1], encryption=way, **{"rounds": 3} | settings)) for way in ("ckks", "none")]
    (model, rounds), (plain_model, plain_rounds) = runs
    assert [round[Weighing].weights for round in rounds] == [round[Weighing].weights for round in plain_rounds]
    assert model == plain_model
    assert len(rounds[0][Weighing].weights) >= 4
    assert max(round[Weighing].shares.get("site-1", 0) for round in rounds) < 0.1
    assert bool(rounds[1][Weighing].progress) == (settings["strategy__name"] == "poq")


def test_a_false_heading_counts_for_nothing_and_another_site_guides(digits, monkeypatch):
    heading, noise = Learner.heading, np.random.default_rng(0).normal(0, 1e-4, 13_258)
    monkeypatch.setattr(Learner, "heading", lambda site, model: heading(site, model) + noise * (site.name == "site-1"))
    _, rounds = rounds_of(bout(digits, encryption="ckks", rounds=3))
    guided = [(round[Challenge].guide, bool(round[Weighing].progress)) for round in rounds]
    assert guided == [(None, False), ("site-1", False), ("site-2", True)]
    assert all(len(round[Weighing].weights) >= 3 for round in rounds)


def test_fedprox_holds_training_back_by_its_gradient_and_works_encrypted(digits):
    def update(steps, **strategy):
        config = bout(digits, strategy=strategy, task__steps=steps).config
        site = Learner("site-1", config.terms, config.sites["site-1"], Conduct(), split=config.split)
        return site.train(site.first_model, 1, None)

    pull = update(2, name="fedprox", mu=0.5) - update(2, name="fedavg")
    assert pull == pytest.approx(-0.3 * 0.5 * update(1, name="fedavg"), abs=1e-6)
    scores = [bout(digits, strategy__name=name, encryption="ckks", rounds=1).run() for name in ("fedprox", "fedavg")]
    assert scores[0].weights == scores[1].weights
    assert scores[0].model != scores[1].model


@pytest.mark.parametrize(
    "attack",
    [
        *("tamper", "label-flip", "sign-flip", "noise", "free-ride", "false-size", "sleeper"),
        *("alie", "ipm", "min-max", "mimic", "noisy-collusion", "adaptive"),
    ],
)
def test_each_attack_costs_fedavg_accuracy(mnist, attack):
    config, unattacked = mnist
    assert loss(bout(config, attack, FOUR, strategy__name="fedavg").run(), unattacked) > 0.5


@pytest.mark.parametrize(
    ("attack", "strategy"), [("backdoor", "fedavg"), ("shaped-backdoor", "poq"), ("backdoor", "poq")]
)
def test_poq_stops_a_backdoor_unless_it_keeps_the_inner_products(mnist, attack, strategy):
    run = bout(mnist[0], attack, FOUR, strategy__name=strategy)
    success = type(run)(**vars(run) | {"unattacked": mnist[1].model}).run().success
    assert success < 0.1 if (attack, strategy) == ("backdoor", "poq") else success > 0.5


def test_poq_drops_sleepers_when_they_wake(mnist):
    _, rounds = rounds_of(bout(mnist[0], "sleeper", FOUR))
    shares = [sum(round[Weighing].shares.get(f"site-{number}", 0) for number in FOUR) for round in rounds]
    assert shares[7] > 0.3
    assert max(shares[8:]) < 0.01


@pytest.mark.parametrize("attack", ["tamper-8", "scaling"])
def test_each_attack_on_forecasts_costs_fedavg_more_than_poq(attack):
    unattacked = bout(DEFAULT, strategy__name="fedavg", rounds=4).run()
    fedavg, poq = (
        bout(DEFAULT, attack, ["shop", "trade"], strategy__name=s, rounds=4).run() for s in ("fedavg", "poq")
    )
    assert loss(fedavg, unattacked) > max(1, loss(poq, unattacked))
    assert poq.weights["shop"] + poq.weights["trade"] < 0.1


def test_wrapped_values_cost_fedavg_a_round_and_false_vetoes_stop_it_only_from_a_majority(digits):
    assert bout(digits, "wrap-around", [1], strategy__name="fedavg", encryption="ckks").run().accepted == 3
    assert [
        bout(digits, "false-veto", sites, strategy__name="fedavg").run().accepted for sites in (FOUR[:2], FOUR[:3])
    ] == [4, 0]


def test_a_shaped_update_keeps_every_inner_product_and_leans_to_its_aim():
    random = np.random.default_rng(0)
    honest, own, (heading, aim) = (
        random.normal(size=(6, 300)),
        random.normal(size=(4, 300)),
        random.normal(size=(2, 300)),
    )
    forged = shaped(Scene(1, honest, own, heading, random, None, None), own, aim)
    before, after = (np.vstack([honest, heading, each]) for each in (own, forged))
    assert after @ after.T == pytest.approx(before @ before.T)
    assert forged.mean(axis=0) @ aim > 0.9 * np.linalg.norm(own.mean(axis=0)) * np.linalg.norm(aim)


@pytest.mark.parametrize("name", RIVALS)
def test_each_rival_is_told_the_count_and_computes_its_rule(digits, name):
    bout(digits, rounds=1).run()  # Flower makes messages only inside a run
    updates = np.random.default_rng(0).normal(size=(10, 50)) * np.arange(1, 11)[:, None]
    distances = np.linalg.norm(updates[:, None] - updates, axis=2)
    mixed = updates[distances.argsort(axis=1)[:, :7]].mean(axis=1)
    expected = {
        "flower-median": np.median(updates, axis=0),
        "flower-trimmed": np.sort(updates, axis=0)[3:7].mean(axis=0),
        "flower-krum": updates[np.sort(distances**2)[:, 1:6].sum(axis=1).argsort()[:7]].mean(axis=0),
        "nnm-trimmed": np.sort(mixed, axis=0)[3:7].mean(axis=0),
    }
    sites = dict(zip("abcdefghij", updates, strict=True))
    assert Stock(rival(name, 10, 3)).combine(1, sites, dict.fromkeys(sites, 1), 1e9) == pytest.approx(expected[name])


def test_the_command_gives_a_table_a_plot_and_json_for_plug_ins_too(digits, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from bract.simulation.attacks import Collusion\n"
        "class Undo(Collusion):\n    def forge(self, scene):\n        return -4 * scene.mean\n"
    )
    arguments = ["--strategy", "poq", "fedavg", digits, "--attack", "noise", "mine.py:Undo", "--attackers", "1", "2"]
    shown = subprocess.check_output([*BRACT, "arena", *arguments, "--out", "out"], cwd=tmp_path, text=True)
    results = json.loads((tmp_path / "out" / "arena.json").read_text())
    alone = {each["attackers"]: each["score"] for each in results["alone"]}
    assert len(results["cells"]) == 2 + 2 * 2 * 2
    assert all(
        cell["loss"] == pytest.approx(100 * (alone[cell["attackers"]] - cell["score"])) for cell in results["cells"]
    )
    worst = {each["strategy"]: each for each in results["worst"] if each["attackers"] == 2}
    assert worst["fedavg"]["attack"] == "mine.py:Undo"
    assert worst["fedavg"]["loss"] > 30 > 3 > worst["poq"]["loss"]
    assert f"{worst['fedavg']['loss']:.1f}" in shown.rpartition("worst case")[2]
    assert (tmp_path / "out" / "arena.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"strategies": ["flower-medain"]}, "Did you mean 'flower-median'"),
        ({"attacks": ["signflip"]}, "Did you mean 'sign-flip'"),
        ({"attackers": [5]}, "leave no honest site"),
        ({"attackers": [0]}, "arena.attackers"),
        ({"strategies": ["fltrust"]}, "needs an anchor"),
        ({"strategies": ["flower-krum"], "settings": {"arena.encryption": "ckks"}}, "cannot run under CKKS"),
        ({"settings": {"arena.seed": 1}}, "Did you mean 'seeds'"),
    ],
)
def test_a_wrong_plan_is_refused_before_anything_runs(digits, tmp_path, arguments, words):
    with pytest.raises(BractError, match=words):
        arena(digits, out=tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


def test_a_broken_attack_is_named_and_does_not_pass_for_a_defeated_one(digits):
    (digits.parent / "broken.py").write_text(
        "from bract.simulation.attacks import Attack\n"
        "class Short(Attack):\n    def update(self, update, round):\n        return update[:5]\n"
        "class Forgetful(Attack):\n    def update(self, update, round):\n        update *= -1\n"
    )
    assert "has shape (5,)" in bout(digits, "broken.py:Short", [1], rounds=1).run().left_out
    with pytest.raises(BractError, match=r"returned None, not an array, at .*broken.py, line 7"):
        bout(digits, "broken.py:Forgetful", [1]).run()


def test_a_simulated_site_cannot_see_the_others_updates():
    with pytest.raises(BractError, match="bract arena --attack alie"):
        make_conduct("alie")
