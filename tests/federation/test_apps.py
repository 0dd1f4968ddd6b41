"""The site's app for `flwr run`, which is opened anew for each message."""

from bract.federation import apps
from bract.proto.flower import Context, RecordDict
from bract.proto.steps import Step
from bract.report import folder
from lab import Lab


def test_a_site_publishes_its_report_once_however_many_messages_follow_the_end(tmp_path, monkeypatch):
    with Lab(tmp_path, rounds=1, encryption="none") as lab:
        lab.start_all()
        lab.finish()
    (lab.folder("trade") / folder.SUMMARY).unlink()
    published, publish = [], folder.publish
    monkeypatch.setattr(folder, "publish", lambda own, **how: published.append(publish(own, **how)))
    monkeypatch.setattr(apps, "show_progress", lambda: None)
    config = {"site": str(lab.folder("trade")), "data": str(tmp_path / "trade.csv")}
    for step in (Step.COSIGN, Step.LEAVE):
        with apps._site(Context(run_id=0, node_id=0, node_config=config, state=RecordDict(), run_config={})) as site:
            site.respond(step, 0, [])
    assert len(published) == 1
