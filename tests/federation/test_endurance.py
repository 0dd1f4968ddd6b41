import os

import pytest

import hooks
from lab import Lab
from support import SITES

pytestmark = pytest.mark.skipif(not os.environ.get("BRACT_TEST_LONG"), reason="it takes an hour: set BRACT_TEST_LONG=1")


def test_an_hour_of_training_drops_no_connection_under_the_default_deadline(tmp_path):
    slow = {site: [hooks.train_slowly(3600 + 100 * place, 2)] for place, site in enumerate(SITES)}
    with Lab(tmp_path) as lab:
        lab.start_all(server=[hooks.count_streams(tmp_path / "streams")], **slow)
        assert lab.exit_status("server", 4000) == 0
        assert lab.finish()
        assert (tmp_path / "streams").read_text() == "xxx"
        assert "missed the deadline" not in lab.output("server")
