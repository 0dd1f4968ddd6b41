import shutil

import pytest

import hooks
from bract.proto.errors import BractError
from bract.report import live
from bract.report.answers import answers
from bract.report.baselines import Baselines
from bract.simulation import simulate
from bract.simulation.review import report
from lab import Lab
from support import small_config, wait_for


def test_each_answer_follows_the_figures(finished):
    def site(name, mae):
        return finished.summary.sites[name].model_copy(update={"metrics": {"mae": mae, "naive_mae": 10}})

    sites = {"trade": site("trade", 8), "evening": site("evening", 9), "plant": site("plant", 12)}
    alone = Baselines(metric="mae", pooled={}, alone={name: {"mae": 16} for name in sites})
    summary = finished.summary.model_copy(update={"sites": sites, "baselines": alone, "seconds": 600})
    shunned = {"weights": {"trade": 0.5, "evening": 0.5, "plant": 0}, "reasons": {"plant": "It pulls away."}}
    rounds = [finished.rounds[0], *[finished.rounds[1].model_copy(update=shunned)] * 2]
    better, helped, distrusted, cost, verified = answers(summary, rounds, "It holds.")
    assert (better.answer, better.details[1], "10% below" in better.details[0]) == (
        "At 2 of 3 sites",
        "It is no better at plant.",
        True,
    )
    assert (helped.answer, "43.75% better" in helped.details[0]) == ("Yes, at all 3 sites", True)
    assert distrusted.details == ["plant had little or no weight in 2 of 3 rounds. It pulls away."]
    assert (cost.answer[:6], verified.answer) == ("10 min", "Yes")
    away = [each.model_copy(update={"absent": ["plant"]}) for each in rounds]
    assert answers(summary, away, "")[2].answer == "Nobody"


def test_a_real_site_learns_whether_joining_helped_it(undisturbed, tmp_path):
    site = shutil.copytree(undisturbed.folder("trade"), tmp_path / "trade")
    assert report(site)[1].answer == "Not measured"
    helped = report(site, data=undisturbed.root / "trade.csv")[1]
    assert helped.answer in ("Yes", "No", "About the same") and helped.details[0].startswith("At trade, the MAE is")
    assert helped.details[0] in (site / "report.html").read_text(encoding="utf-8")
    (site / "report.html").unlink()
    assert report(site)[1] == helped and (site / "report.html").exists()


def test_drawing_a_lost_page_again_keeps_the_summary(finished, tmp_path):
    run = shutil.copytree(finished.folder, tmp_path / "run")
    (run / "report.html").unlink()
    assert report(run)[-1].answer == "Yes" and (run / "report.html").exists()
    assert (run / "summary.json").read_bytes() == (finished.folder / "summary.json").read_bytes()
    (run / "summary.json").write_text((run / "summary.json").read_text().replace('"mae": 0.', '"mae": 0.00'))
    with pytest.raises(BractError, match="does not agree with the ledger"):
        report(run)


@pytest.mark.slow
def test_a_simulations_page_follows_the_run_and_then_stops_reloading(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "SECONDS", 0)
    page, seen = tmp_path / "run" / "report.html", []
    simulate(
        small_config(tmp_path, rounds=6),
        out=page.parent,
        quiet=True,
        on_round=lambda _: seen.append(page.exists() and page.read_text(encoding="utf-8")),
    )
    assert "<b>under way</b>" in seen[-1] and 'http-equiv="refresh"' in seen[-1]
    assert 'http-equiv="refresh"' not in page.read_text(encoding="utf-8")


def test_a_hubs_and_a_sites_page_follow_the_run(tmp_path):
    hurry = [hooks.redraw_often()]
    with Lab(tmp_path) as lab:
        lab.start_all(server=[*hurry, hooks.pause(tmp_path, 2)], trade=hurry)
        pages = [folder / "report.html" for folder in (lab.hub, lab.folder("trade"))]
        wait_for(lambda: all(page.exists() for page in pages))
        assert all("<b>under way</b> after 1 of 3" in page.read_text(encoding="utf-8") for page in pages)
        lab.release(2), lab.finish()
        assert all("<b>finished</b>" in page.read_text(encoding="utf-8") for page in pages)
        assert not (lab.folder("trade") / "ledger.sqlite-wal").exists()
