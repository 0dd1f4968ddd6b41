import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from bract.audit import audit
from bract.proto.confusion import Confusion
from bract.report.classes import Classes
from bract.report.page import render


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=2, max_size=40))
def test_the_table_of_classes_is_scikit_learns(pairs):
    truths, answers = np.array(pairs).T
    halves = [Confusion.of(truths[at::2].tolist(), answers[at::2].tolist(), "abcd") for at in (0, 1)]
    found, options = Classes.of(*halves), {"zero_division": np.nan}
    matrix = [[found.confusion[truth].get(answer, 0) for answer in "abcd"] for truth in "abcd"]
    assert matrix == metrics.confusion_matrix(truths, answers, labels=range(4)).tolist()
    for label, figures in enumerate(found.figures.values()):
        two = truths == label, answers == label
        (rest_precision, precision), (selectivity, recall), (_, f1), (_, examples) = (
            metrics.precision_recall_fscore_support(*two, labels=[False, True], **options)
        )
        expected = [examples, metrics.accuracy_score(*two), 1 - recall, recall, selectivity, precision]
        expected += [1 - rest_precision, 1 - precision, metrics.fbeta_score(*two, beta=0.5, **options), f1]
        assert np.array([figure for _, figure in figures], float) == pytest.approx(expected, nan_ok=True)


def test_a_classifiers_run_has_the_table_and_its_ledger_does_not(inspected):
    written = json.loads((inspected.folder / "summary.json").read_text())
    for site in written["sites"].values():
        rows = site["classes"]["confusion"]
        hits = sum(row.get(name, 0) for name, row in rows.items())
        assert hits / sum(sum(row.values()) for row in rows.values()) == pytest.approx(site["metrics"]["accuracy"])
    assert "<h2>By class</h2>" in (inspected.folder / "report.html").read_text(encoding="utf-8")
    assert b"cells" not in (inspected.folder / "ledger.sqlite").read_bytes()


@pytest.mark.parametrize(("count", "words"), [(3, "truth ↓"), (500, "commonest answers")])
def test_a_classs_name_stays_text_and_the_page_grows_with_the_classes_alone(finished, count, words):
    names = [f"<script>{number}" for number in range(count)]
    summary = finished.summary.model_copy(
        update={"classes": Classes.of(Confusion.of(range(count), range(count), names))}
    )
    page = render(audit(finished.folder).log, summary, [], {}, "")
    assert "<script" not in page and words in page and len(page) < 20_000 + 400 * count
