"""Paper 1's own way: sites test each other's models, and train in relay."""

from bract.audit import audit
from bract.proto.records import Intake, Outcome, Scores, Weighing
from bract.simulation import simulate
from lab import FOUR, Lab
from support import records, small_config


def test_peers_test_each_others_models_and_the_report_gives_their_finding(tmp_path):
    config = small_config(tmp_path, ["trade", "trade-7", "trade-14", "trade-21"], scoring="open", rounds=2)
    run = simulate(config, out=tmp_path / "run", settings={"sites.trade-7.attack": "scaling"}, quiet=True)
    scores = [each.errors for _, each in records(run.folder, Scores)]
    assert [max(errors, key=errors.get) for errors in scores[:4]] == ["trade-7"] * 4
    assert run.summary.sites["trade-7"].weight == 0
    assert "times the typical length" in run.rounds[0].reasons["trade-7"]
    assert run.rounds[0].reasons["trade-7"] in (run.folder / "report.html").read_text()
    assert audit(run.folder).replayed


def test_sites_train_in_relay_and_one_that_is_gone_costs_only_its_turn(tmp_path):
    with Lab(tmp_path, FOUR, scoring="open", rounds=5, deadline=1, **{"strategy.name": "relay"}) as lab:
        lab.sites.remove("office")
        lab.start_all()
        lab.finish()
    turns = [list(weighing.weights) for _, weighing in lab.records(Weighing)]
    assert turns == [["evening"], [], ["plant"], ["trade"], ["evening"]]
    assert list(lab.records(Intake)[1][1].left_out) == ["office"]
    assert len({outcome.model for _, outcome in lab.records(Outcome) if outcome.verdict == "accepted"}) >= 3
