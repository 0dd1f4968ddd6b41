import json
from hashlib import sha256

import pytest
import safetensors.torch
import torch

from bract.audit import audit
from bract.proto.errors import BractError
from bract.proto.records import Answer, Intake, Vote
from bract.simulation import simulate
from support import SITES, TESTS, records, small_config


def run(folder, sites=SITES, faults=(), **settings):
    for site, fault in dict(faults).items():
        settings[f"sites.{site}.attack"] = fault if fault.islower() else f"{TESTS / 'faults.py'}:{fault}"
    return simulate(small_config(folder, sites), out=folder / "run", settings=settings, quiet=True)


@pytest.mark.slow
def test_the_demo_weighs_out_its_tampering_site_and_beats_the_naive_forecast(tmp_path, capsys):
    sites = simulate(out=tmp_path).summary.sites
    honest = [site for site in sites.values() if not site.attack]
    assert (len(honest), sites["shop"].attack) == (4, "tamper")
    assert sites["shop"].weight < 0.02 < 0.1 < min(site.weight for site in honest)
    assert sum(site.metrics["mae"] / site.metrics["naive_mae"] for site in honest) / 4 < 1
    shown = capsys.readouterr().out
    assert "Site shop tampers" in shown
    assert all(f"{round}/20" in shown for round in range(1, 21))


def test_the_run_folder_holds_the_documented_files_and_no_others(finished):
    files = {path.name: path.read_bytes() for path in finished.folder.iterdir()}
    assert set(files) == {"summary.json", "rounds.jsonl", "model.safetensors", "report.html", "ledger.sqlite"}
    summary, rounds = json.loads(files["summary.json"]), [json.loads(row) for row in files["rounds.jsonl"].splitlines()]
    assert summary["model_sha256"] == sha256(files["model.safetensors"]).hexdigest()
    assert (summary["rounds"], [round["round"] for round in rounds]) == (3, [1, 2, 3])
    assert min(summary["seconds"], summary["bytes_up"], summary["bytes_down"]) > 0
    for name, site in summary["sites"].items():
        assert set(site["metrics"]) == {"mae", "rmse", "r2", "acc", "naive_mae"}
        assert site["model_sha256"] == summary["model_sha256"]
        assert site["weight"] == pytest.approx(sum(round["weights"][name] for round in rounds) / 3)
    assert safetensors.torch.load(files["model.safetensors"])["head.weight"].any()


@pytest.mark.slow
def test_a_sketched_model_is_the_same_encrypted_and_plain_with_sign_flipping_weighed_out(tmp_path):
    config = small_config(tmp_path, ["trade", "trade-7", "trade-14", "trade-21", "trade-28"])
    settings = {"task.hidden": 40, "sites.trade-14.attack": "sign-flip"}
    runs = [simulate(config, out=tmp_path / way, settings=settings | {"encryption": way}) for way in ("ckks", "none")]
    assert len({site.model_sha256 for run in runs for site in run.summary.sites.values()}) == 1
    assert [name for name, site in runs[0].summary.sites.items() if site.weight < 0.02] == ["trade-14"]


@pytest.mark.slow
def test_faulty_updates_are_left_out_of_their_round_on_record(tmp_path):
    faults = {
        "trade-1": ("NotANumber", "NaN"),
        "trade-2": ("WrongShape", "has shape"),
        "trade-3": ("TooManyChunks", "more than 1 parts"),
        "trade-4": ("Garbage", "SEAL cannot load"),
        "trade-5": ("Oversized", "over the bound"),
    }
    sites = ["trade", "trade-6", "trade-7", *faults]
    result = run(tmp_path, sites, {site: fault for site, (fault, _) in faults.items()}, **{"task.hidden": 4})
    assert [round.verdict for round in result.rounds] == ["accepted"] * 3
    for site, (_, reason) in faults.items():
        assert [site in round.notes for round in result.rounds] == [False, True, False]
        assert [round.weights[site] > 0 for round in result.rounds[1:]] == [False, True]
        assert reason in result.rounds[1].notes[site]
    assert len(records(result.folder, Intake)[1][1].left_out) == 4


def test_an_update_that_is_not_the_one_sketched_is_left_out(tmp_path):
    result = run(
        tmp_path, ["trade", "trade-1", "trade-2", "trade-3"], {"trade-3": "TwoFaced"}, rounds=2, **{"task.hidden": 40}
    )
    assert [round.weights["trade-3"] > 0 for round in result.rounds] == [True, False]
    assert "not the one it sketched" in result.rounds[1].notes["trade-3"]


@pytest.mark.slow
def test_a_silent_site_costs_one_deadline_and_then_catches_up(tmp_path):
    sites = ["trade", "trade-1", "trade-2", "trade-3"]
    result = run(tmp_path, sites, {"trade-1": "Slow", "trade-3": "Late"}, deadline=2, rounds=6)
    assert "nothing before the deadline" in result.rounds[1].notes["trade-3"]
    assert result.rounds[-1].weights["trade-3"] > 0
    assert {site.model_sha256 for site in result.summary.sites.values()} == {result.summary.model_sha256}


@pytest.mark.parametrize(("strategy", "fault"), [("poq", "wrap-around"), ("fedavg", "WrongKey")])
def test_a_failed_norm_check_vetoes_the_round_and_a_probe_names_the_cheat(tmp_path, strategy, fault):
    sites = ["trade", "trade-1", "trade-2", "trade-3"]
    result = run(tmp_path, sites, {"trade-3": fault}, **{"strategy.name": strategy})
    assert [round.verdict for round in result.rounds] == ["accepted", "vetoed", "accepted"]
    assert "from now on" in result.rounds[1].notes["trade-3"]
    assert result.rounds[2].weights["trade-3"] == 0
    assert bool(records(result.folder, Answer)) == (strategy == "poq")


def test_a_run_that_keeps_being_vetoed_stops_says_why_and_changes_no_model(tmp_path):
    with pytest.raises(BractError, match=r"stopped after round 2.*kept being vetoed: the model got worse"):
        run(tmp_path, SITES, {"plant": "Harmful", "evening": "Harmful"}, patience=2, **{"strategy.name": "fedavg"})
    assert audit(tmp_path / "run").replayed
    assert sum(not vote.accept for _, vote in records(tmp_path / "run", Vote)) >= 2 * 2
    assert not safetensors.torch.load_file(tmp_path / "run" / "model.safetensors")["head.weight"].any()


def test_with_too_few_sites_left_nothing_is_opened(tmp_path):
    result = run(tmp_path, SITES, {"plant": "NotANumber"}, anchor="evening")
    assert [round.verdict for round in result.rounds] == ["accepted", "unopened", "accepted"]
    assert {vote.round for _, vote in records(result.folder, Vote)} == {1, 3}


def test_one_site_can_train_alone_on_a_file_that_it_reads_its_own_way(tmp_path):
    config, file = small_config(tmp_path, ["trade"]), tmp_path / "trade.csv"
    file.write_text(file.read_text().replace(",", ";7,5;").replace(".", ","), encoding="utf-16")
    own = {"sites.trade.encoding": "utf-16", "sites.trade.value": "load"}
    site = simulate(config, out=tmp_path / "run", settings=own).summary.sites["trade"]
    assert site.weight == 1
    assert site.metrics["naive_mae"] == pytest.approx(0.0316, abs=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_sites_on_a_gpu_and_a_cpu_hold_the_same_model(tmp_path):
    summary = run(tmp_path, **{"sites.trade.device": "cuda:0", "sites.plant.device": "cpu"}).summary
    assert {site.model_sha256 for site in summary.sites.values()} == {summary.model_sha256}
