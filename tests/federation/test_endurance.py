import os

import pytest

import hooks
from bract.audit import audit
from bract.proto.records import Result, Update, Weighing
from lab import Lab
from support import SITES, wait_for

pytestmark = pytest.mark.skipif(
    not os.environ.get("BRACT_TEST_LONG"), reason="they take an hour and 24 GB of memory: set BRACT_TEST_LONG=1"
)


def test_an_hour_of_training_drops_no_connection_under_the_default_deadline(tmp_path):
    slow = {site: [hooks.train_slowly(3600 + 100 * place, 2)] for place, site in enumerate(SITES)}
    with Lab(tmp_path) as lab:
        lab.start_all(server=[hooks.count_streams(tmp_path / "streams")], **slow)
        assert lab.exit_status("server", 4000) == 0
        assert lab.finish()
        assert (tmp_path / "streams").read_text() == "xxx"
        assert "missed the deadline" not in lab.output("server")


def test_an_update_of_3_gb_goes_through_a_whole_round(tmp_path):
    with Lab(tmp_path, ["trade"], rounds=1, **{"strategy.name": "fedavg"}) as lab:
        lab.start_all(
            trade=[hooks.train_a_model_of(432_100_000)], server=[hooks.freeze_after(Weighing, 1, tmp_path / "summed")]
        )
        wait_for((tmp_path / "summed").exists, 900)
        ((_, update),) = lab.records(Update)
        assert (lab.hub / "server" / "payloads" / update.payload).stat().st_size > 3e9
        # Recovery must cope with that size too.
        lab.kill("server"), lab.hooks.pop("server"), lab.start("server")
        assert lab.exit_status("trade", 900) == 0 == lab.exit_status("server")
        assert lab.records(Result)[0][1].metrics["spread"] == pytest.approx(1, abs=0.01)
        assert audit(tmp_path / "trade").has_model
