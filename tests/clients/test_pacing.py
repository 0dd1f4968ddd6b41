"""Asynchronous runs in the test's own process, by the arena's clock."""

import math

import numpy as np
import pytest
import safetensors.torch
import torch

from bract.clients.conduct import Conduct
from bract.clients.learner import Learner
from bract.clients.reputation import View, discrepancy, distances, fuse, movement, reputation
from bract.proto.errors import Refused
from bract.proto.records import Entry, Intake, Offer, Opening, Outcome, Weighing
from bract.proto.settings import load_config
from bract.proto.transcript import Transcript
from bract.simulation.arena.ring import Ring
from bract.strategies import make_strategy
from bract.strategies.referee import Referee
from digits import bout, digits_config
from own import Federation, own_config
from pictures import pictures_config
from roads import rings, saved, traffic

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def ring(folder, task="Blobs", slowdowns=(), counts=(200,) * 5, conducts=(), **terms):
    terms = {"rounds": 8, "encryption": "none", "strategy__name": "reputation"} | terms
    config = load_config(own_config(folder, task, counts, **terms))
    given = dict(zip(config.sites, conducts, strict=False))
    sites = {
        name: Learner(name, config.terms, site, given.get(name, Conduct()), home=folder)
        for name, site in config.sites.items()
    }
    made = Ring(config.terms, sites, folder, dict(zip(sites, slowdowns, strict=False)))
    made.site, made.model = sites["site-0"], made.play({})
    made.rounds = made.transcript.closed
    return made


def test_the_three_distances_and_eq_11():
    outputs = torch.arange(6.0).double().view(3, 2)
    start, own = View(0.6, outputs, np.array([3.0, 0])), View(0.2, outputs + 1, np.array([3.0, 4]))
    points = [*outputs, *(outputs + 1)]
    width = np.mean([float((a - b).square().sum()) for a in points for b in points])

    def kernel(one, other):
        return np.mean([math.exp(-float((a - b).square().sum()) / width) for a in one for b in other])

    naive = math.sqrt(
        (kernel(outputs, outputs) + kernel(outputs + 1, outputs + 1) - 2 * kernel(outputs, outputs + 1)) / 2
    )
    assert distances(start, own) == pytest.approx((0.5, naive, 0.5))
    assert reputation(start, own, (0.5, 0.3, 0.2)) == pytest.approx(1 - 0.35 - 0.3 * naive)
    assert movement(start, own, start, (1, 0, 0)) == pytest.approx(1)
    assert movement(start, start, own, (0.4, 0.2, 0.4)) == pytest.approx(0, abs=1e-7)
    assert discrepancy(outputs, outputs.flip(0)) == pytest.approx(0, abs=1e-7)
    assert distances(start, View(math.nan, outputs * math.nan, start.progress * math.nan)) == (1, 1, 1)


def test_fusion_is_the_mean_under_the_reputations_and_the_reference_set_gives_the_outputs(tmp_path):
    (tmp_path / "public").write_text("900")
    config = load_config(own_config(tmp_path, "Blobs", reference="public"))
    site = Learner("site-0", config.terms, config.sites["site-0"], Conduct(), home=tmp_path)
    models = [site.apply(site.first_model, np.full(site.parameters, shift)) for shift in (0.0, 1.0, 4.0)]
    fused = fuse(site, [*zip(models, (1, 0.5, 0.5), strict=True)])
    assert site.change(site.first_model, fused) == pytest.approx(1.25, abs=1e-6)
    assert len(View.of(site, fused).outputs) == len(site.reference.validation) > len(site.data.validation)


def test_encryption_changes_no_bit_and_a_slow_site_is_heard_but_not_waited_for(tmp_path):
    plain, encrypted = (ring(tmp_path, slowdowns=(1, 1, 1, 2, 5), encryption=way) for way in ("none", "ckks"))
    assert plain.model == encrypted.model
    assert plain.site.metrics(plain.model)["accuracy"] > 0.9
    heard = [round for round in plain.rounds if "site-4" in round[Weighing].weights]
    assert 0 < len(heard) < 4 and heard[0].staleness("site-4") > 1
    assert plain.clock.now < 8 * 5 / 2


def test_a_minority_of_the_members_can_vouch_for_their_own_rounds_progress(tmp_path):
    run = ring(tmp_path, counts=(60,) * 8, rounds=5)
    assert min(len(round[Intake].sites) for round in run.rounds) < 5
    assert all(round[Weighing].progress for round in run.rounds[1:])


def test_an_offer_changes_nothing_in_a_synchronous_run(tmp_path):
    config = load_config(own_config(tmp_path, "Blobs", encryption="none"))
    sites = config.sites.items()
    plain, offered = (
        Ring(config.terms, {n: Learner(n, config.terms, s, Conduct(), home=tmp_path) for n, s in sites}, tmp_path)
        for _ in range(2)
    )
    offer = Offer(base=0, passes=1, milliseconds=1, moved=1, norm=1e9)
    offered.transcript.add(entry := Entry(run=offered.transcript.charter.run, author="site-0", record=offer))
    offered.referee.observe(entry)
    assert offered.play({}) == plain.play({}) and not offered.transcript.rounds[0].offers


def test_the_last_round_waits_for_a_site_that_has_not_been_heard(tmp_path):
    run = ring(tmp_path, slowdowns=(1, 1, 1, 1, 40), rounds=4)
    assert ["site-4" in round[Weighing].weights for round in run.rounds] == [False, False, False, True]


def test_the_threshold_and_the_longest_silence_set_how_many_passes_an_update_holds(tmp_path):
    for threshold, passes in ((0, {1}), (1e6, {4})):
        run = ring(tmp_path, counts=(100,) * 3, rounds=4, strategy__threshold=threshold, strategy__silence=4)
        assert {own[-1].passes for round in run.rounds[1:] for own in round.offers.values()} == passes


def test_a_plug_in_that_never_speaks_still_does_when_its_silence_is_up(tmp_path):
    (tmp_path / "mute.py").write_text(
        "from bract.strategies import Asynchronous\n"
        "class Mute(Asynchronous):\n"
        "    def speaks(self, offer, round, rounds): return False\n"
        "    def weigh(self, state, evidence): return state, dict.fromkeys(evidence.sites, 1)\n"
    )
    run = ring(tmp_path, counts=(60,) * 3, rounds=2, strategy__name="mute.py:Mute", strategy__silence=2)
    assert run.clock.passes == 3 * 2 * 2


def test_a_network_with_batch_norm_and_momentum_learns_pictures(tmp_path):
    run = Federation(pictures_config(tmp_path), rounds=4, strategy__name="reputation", encryption="none")
    assert run.verdicts == {"accepted"} and run.accuracy() > 0.7


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
@pytest.mark.parametrize(("task", "table"), [("trajectory", traffic), ("labelling", rings)])
def test_the_papers_tasks_learn_and_predict_on_each_device(tmp_path, task, table, device):
    data, config = saved(table(), tmp_path / "data.csv"), tmp_path / "federation.toml"
    config.write_text(f"task.name = '{task}'\nstrategy.name = 'reputation'\nsplit = {{data = 'data.csv', sites = 3}}")
    devices = {f"sites__site-{number}__device": device for number in (1, 2, 3)}
    run = Federation(config, rounds=3, task__steps=15, strategy__silence=1, encryption="none", **devices)
    site = run.sites["site-1"]
    assert site.error(run.model) < 0.9 * site.error(site.first_model) and site.metrics(run.model)
    assert len(site.task.predict(site.load(run.model), data, torch.device(device))) > 100


@pytest.mark.parametrize("scoring", ["closed", "open"])
def test_under_fusion_each_site_ends_with_a_good_model_of_its_own(tmp_path, scoring):
    run = ring(tmp_path, counts=(200,) * 4, rounds=4, strategy__fusion=True, scoring=scoring)
    assert min(len(round[Intake].sites) for round in run.rounds) >= 3
    own = [pacer.own_model() for pacer in run.pacers.values()]
    assert len({run.model, *own}) == 5
    assert min(run.site.metrics(model)["accuracy"] for model in own) > 0.9


def test_a_stale_update_does_not_add_batch_norms_statistics_a_second_time(tmp_path):
    run = ring(tmp_path, "Normed", (1, 1, 1, 4), (200,) * 4, rounds=6, task__epochs=10, strategy__silence=1)
    assert any(round.staleness("site-3") > 1 and "site-3" in round[Weighing].weights for round in run.rounds)
    assert float(safetensors.torch.load(run.model)["0.running_mean"][0]) == pytest.approx(4e5 / 3, rel=0.15)


def test_a_fast_site_that_spoils_every_round_it_is_in_cannot_stall_the_run_and_one_without_data_is_not_awaited(
    tmp_path,
):
    class Broken(Conduct):
        def update(self, update, round):
            return update * math.nan

    run = ring(tmp_path, slowdowns=(0.1, 1, 1, 1.6), counts=(200, 200, 200, 200, 0), conducts=[Broken()])
    assert [round[Outcome].verdict for round in run.rounds].count("accepted") >= 7
    assert run.clock.now < 60


def test_fast_attackers_get_no_weight_in_the_arena(tmp_path):
    config = digits_config(tmp_path, rounds=8)
    for attack in ("sign-flip", "ipm"):
        attacked = bout(config, attack, [1, 2], strategy__name="reputation")
        score = type(attacked)(**vars(attacked) | {"haste": 10}).run()
        assert score.weights["site-1"] + score.weights["site-2"] < 0.03
        assert min(score.by_site.values()) > 0.9


@pytest.mark.parametrize(
    ("kind", "forge", "words"),
    [
        (Opening, lambda record: {"sites": record.sites[1:]}, "records sites"),
        (Opening, lambda record: {"sites": [*record.sites, *record.refused], "refused": []}, "records sites"),
        (Opening, lambda record: {"takes_offers": False}, "records sites"),
        (Outcome, lambda record: {"resting": []}, "records resting"),
        (Offer, lambda record: {"base": 99}, "yet to come"),
    ],
)
def test_a_replay_catches_a_dropped_offer_too_old_an_update_and_another_selection(
    tmp_path, monkeypatch, kind, forge, words
):
    entries, add = [], Transcript.add
    monkeypatch.setattr(Transcript, "add", lambda self, entry: (entries.append(entry), add(self, entry)))
    options = {"strategy__oldest": 2, "strategy__selection": "fastest", "strategy__silence": 1, "rounds": 10}
    run = ring(tmp_path, slowdowns=(1, 1, 1, 1, 7), counts=(60,) * 5, **options)
    assert any(round[Opening].refused for round in run.rounds)
    monkeypatch.undo()
    charter = run.transcript.charter
    referee = Referee(Transcript(charter), make_strategy(charter.terms))
    with pytest.raises(Refused, match=words):
        for entry in entries:
            record = entry.record.model_copy(update=forge(entry.record) if isinstance(entry.record, kind) else {})
            referee.transcript.add(forged := Entry(run=entry.run, author=entry.author, record=record))
            referee.observe(forged)
