import re
from datetime import datetime

from bract.audit import audit
from bract.proto.preview import Preview
from bract.report.page import render


def test_the_report_has_its_five_parts_and_loads_nothing(finished):
    page = (finished.folder / "report.html").read_text(encoding="utf-8")
    charts = ("Error by round", "Weight by site and round", "Who trained, waited and spoke", "Forecast against actual")
    for heading in (*charts, "The ledger's blocks"):
        assert f"<h2>{heading}</h2>" in page
    assert page.count("<svg") == 3 + 3
    assert all(block.root.hex() in page for block in audit(finished.folder).log.checkpoints)
    assert "<script" not in page
    assert {link[0] for link in re.findall(r'(?:href|src)="([^"]+)"', page)} == {"#", "d"}  # fragments and data


def test_what_sites_write_stays_text(finished):
    markup, times = "<script>$a^$</script>", [datetime(2024, 1, 1), datetime(2024, 1, 2)]
    rounds = [round.model_copy(update={"notes": {"trade": markup}}) for round in finished.rounds]
    previews = {"trade": Preview(label=markup, times=times, actual=[1, 2], predicted=[1, 2])}
    page = render(audit(finished.folder).log, finished.summary, rounds, previews, "")
    assert "<script" not in page
    assert page.count("&lt;script&gt;$a^$") == 2
    assert "in rounds 1 to 3." in page
