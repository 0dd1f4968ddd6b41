import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

from bract.crypto import counts
from bract.market import parcels
from bract.market.appraisal import Evaluation
from bract.market.forest import Forest
from bract.market.grower import Grower, comprehensive, gains, grow
from bract.market.model import Brief, Model
from bract.market.questions import answers_of, questions_of
from bract.market.sheet import Sheet
from bract.market.tally import Level, Tally
from bract.proto.errors import BractError, Refused
from bract.tasks.training import TableOptions
from roads import saved

NONE = np.zeros(0, np.int64)
ROOT = Level(NONE, NONE, np.array([0]), None)


def rows(count, seed=0, wrong=0.0):
    """Of four classes, by the first five of 16 answers."""
    random = np.random.default_rng(seed)
    answers = random.integers(2, size=(count, 16), dtype=np.uint8)
    labels = 2 * (answers[:, :3].sum(axis=1) > 1) + (answers[:, 3] & answers[:, 4])
    return answers, np.where(random.random(count) < wrong, random.integers(4, size=count), labels).astype(np.int64)


def at_root(answers, labels):
    totals, yes = Tally(answers, labels, 4, 1).count(ROOT)
    return np.array([totals[..., None] - yes, yes], float)


@given(st.integers(0, 999))
def test_the_gain_is_scikit_learns_at_the_root(seed):
    answers, labels = rows(60, seed, 0.3)
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=1).fit(answers, labels).tree_
    bits = tree.impurity @ (tree.n_node_samples * [1, -1, -1])
    assert gains(at_root(answers, labels)).max() == pytest.approx(bits * math.log(2))


def test_the_improved_gain_is_the_papers_product_but_for_a_common_factor():
    answers, labels = rows(300, 1, 0.2)
    sides = [[np.bincount(labels[column == value]) for value in (0, 1)] for column in answers.T]
    degrees = np.array([np.mean([abs(side.max() - (side.sum() - side.max())) for side in two]) for two in sides])
    (gain,) = gains(counted := at_root(answers, labels))
    papers = gain * [np.prod(np.delete(degrees / degrees.sum(), own)) for own in range(16)]
    (ours,) = comprehensive(gain[None], counted)
    assert ours / ours.max() == pytest.approx(papers / papers.max())


def test_pruning_finds_the_rule_under_wrong_labels_and_a_forest_does_too():
    answers, labels = rows(3000, wrong=0.2)
    grower, (test, truth) = grow(answers, labels, 4), rows(500, 1)
    tree, forest = grower.forest()[0], grow(answers, labels, 4, trees=30).forest()[0]
    assert len(tree.asks) < len(grower.counts) / 8
    assert min((each.predict(test) == truth).mean() for each in (tree, forest)) > 0.97


def test_a_class_of_one_row_in_a_hundred_is_learnt():
    answers = rows(4000)[0]
    labels = answers[:, :7].all(axis=1).astype(np.int64)
    assert (grow(answers, labels, 2).forest()[0].predict(answers) == labels).all()


def test_a_split_that_leaves_a_child_too_few_rows_is_refused_whole():
    answers, labels = np.array([[1, 0]] * 4 + [[0, 0], [0, 1]] * 5, np.uint8), np.zeros(14, np.int64)
    for question, expected in ((0, [0, 0]), (1, [9, 5])):
        (tally := Tally(answers, labels, 1, 1, fewest=5)).count(ROOT)
        totals, yes = tally.count(Level(np.array([0]), np.array([question]), np.array([1, 2]), None))
        assert totals[:, 0].tolist() == expected and yes.any() == any(expected)
    assert not Tally(answers[:4], labels[:4], 1, 1, fewest=5).count(ROOT)[0].any()


def test_a_contribution_falls_with_the_labels_quality_and_is_none_for_random_ones():
    parts = [rows(1500, seed, wrong) for seed, wrong in enumerate((0, 0.2, 0.5, 1))]
    grower, tallies, totals = Grower(1, 16, 4, "id3"), [Tally(*part, 4, 1, 5) for part in parts], []
    while level := grower.level:
        found = [tally.count(level) for tally in tallies]
        totals.append([own for own, _ in found])
        grower.take(*map(sum, zip(*found, strict=True)))
    shares = [Evaluation(*rows(800, 9)).contribution(grower.levels, [*own]) for own in zip(*totals, strict=True)]
    assert shares[0] > shares[1] > shares[2] > shares[3] == 0


@pytest.fixture(scope="module")
def keys():
    secret, public = counts.generate_pair()
    return counts.SecretKey(secret), counts.PublicKey(public)


@given(st.lists(st.integers(1, counts.BITS), min_size=1, max_size=6), st.integers(1, 3000), st.booleans())
def test_packed_counts_add_up_exactly_under_encryption(keys, widths, columns, full):
    form, most = counts.Form(np.array(widths), columns), 2 ** np.array(widths)[:, None] - 1
    total = (
        np.broadcast_to(most, form.shape)
        if full
        else np.random.default_rng(columns).integers(most + 1, size=form.shape)
    )
    payloads = [keys[1].encrypt(part.astype(np.int32), form) for part in (total // 3, total - total // 3)]
    assert (keys[0].decrypt(b"".join(counts.add(payloads, form.ciphertexts)), form) == total).all()


def test_another_key_reads_nothing(keys):
    form = counts.Form(np.array([9]), 5)
    with pytest.raises(Refused):
        counts.SecretKey(counts.generate_pair()[0]).decrypt(keys[1].encrypt(np.ones((1, 5), np.int32), form), form)


@given(st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_model_is_refused_or_still_answers(place, value):
    parcel = bytearray(parcels.pack(**grow(*rows(40), 4).forest()[0].arrays))
    parcel[place % len(parcel)] = value
    try:
        with parcels.unpacked(bytes(parcel), "it") as arrays:
            forest = Forest.of(arrays, 16, 4)
    except Refused as refusal:
        assert "malformed" in refusal.cause
    else:
        assert {*forest.predict(rows(9)[0])} <= {0, 1, 2, 3}


def test_a_small_table_of_text_numbers_and_gaps_becomes_rules_that_fit_it(tmp_path):
    table = pd.DataFrame({"ID": range(12), "Sky": ["Sun", "rain", "SUN"] * 4, "wind": [1.5, 2, 8.5, None] * 3})
    table["play"] = np.where((table["Sky"] != "rain") & ~(table["wind"] > 5), "yes", "no")
    sheet = Sheet.read(path := saved(table, tmp_path / "a.csv", sep=";", decimal=","), "Play", TableOptions())
    labels = sheet.numbered(classes := sheet.schema.classes)
    brief = Brief(target="play", classes=classes, questions=questions_of(sheet, labels))
    model = Model(brief, *grow(answers_of(sheet, brief.questions), labels, 2).forest())
    assert model.rules[0] == "IF sky is not 'rain' AND wind <= 5.25 THEN yes (6 of 6 rows)"
    assert [*model.predict(path, TableOptions())["label"]] == [*table["play"]]
    assert "id" not in {question.column for question in brief.questions}
    with pytest.raises(BractError, match="lacks the columns 'wind'"):
        model.predict(saved(table[["Sky", "ID"]], tmp_path / "b.csv"), TableOptions())


def test_a_wide_table_also_asks_whether_any_of_a_columns_kin_is_set(tmp_path):
    random = np.random.default_rng(0)
    causes = random.random((200, 60)) < 0.5
    table = pd.DataFrame(causes.repeat(9, axis=1) & (random.random((200, 540)) < 0.7), dtype=int).add_prefix("c")
    sheet = Sheet.read(saved(table.assign(y=causes[:, 0]), tmp_path / "a.csv"), "y", TableOptions())
    brief = Brief(
        target="y", classes=["False", "True"], questions=questions_of(sheet, labels := causes[:, 0].astype(int))
    )
    rules = Model(brief, *grow(answers_of(sheet, brief.questions), labels, 2).forest()).rules
    assert len(rules) == 2 and f"IF ({' OR '.join(f'c{n} > 0.5' for n in range(9))}) THEN True" in "".join(rules)
