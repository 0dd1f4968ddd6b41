import io
import subprocess

import numpy as np
import pandas as pd
import pytest
import torch

from bract.audit import audit
from bract.decisions import predict
from bract.decisions.prediction import as_csv
from bract.proto.errors import BractError
from bract.simulation import simulate
from bract.tasks import Turn
from bract.tasks.labelling.task import Labelling
from roads import rings, saved
from support import BRACT

CPU = torch.device("cpu")


def loaded(table, folder, **options):
    path = saved(table, folder / "rows.csv")
    task = Labelling(Labelling(options).survey([path]) | options)
    return task, task.load(path, CPU)


def accuracy(task, data):
    torch.manual_seed(0)
    model, notes = task.model(), {}
    for round in range(6):
        task.train(model, data, Turn(round / 6, (round + 1) / 6, notes=notes))
    return task.metrics(model, data)["accuracy"]


def test_the_unlabelled_rows_lift_it_above_the_labelled_ones_alone(tmp_path):
    few = {"labelled": 0.012, "steps": 60, "batch_size": 32, "test": 0.3, "validation": 0}
    alone, both = (
        accuracy(*loaded(rings(1500, seed=2), tmp_path, **few, **more))
        for more in ({"unlabelled": 0, "smoothness": 0}, {})
    )
    assert both > alone + 0.03


def test_the_survey_tells_numbers_from_text_and_takes_no_column_that_names_the_rows(tmp_path):
    table = rings(200).assign(name=lambda t: [f"part {n}" for n in t["id"]], label=["1", "1.0", "None", "n/a", ""] * 40)
    task, data = loaded(table.mask(table.isin(["night"]), None), tmp_path)
    assert (task.features, task.categories, task.classes) == (["across", "up"], ["shift"], ["1", "None"])
    assert len(data.train) - len(data.labelled) == 80 and task.cleaning(data).imputed > 50


def test_a_column_that_one_site_spells_otherwise_is_not_dropped_in_silence(tmp_path):
    paths = [saved(rings(99), tmp_path / "a.csv"), saved(rings(99).rename(columns={"up": "U_p"}), tmp_path / "b.csv")]
    with pytest.raises(BractError, match=r"b\.csv has no column 'up'"):
        Labelling({}).survey(paths)


def test_a_column_of_numbers_in_an_unknown_spelling_is_not_dropped_in_silence(tmp_path):
    with pytest.raises(BractError, match=r"line 2: '.*%' in column 'Share' is not a number"):
        loaded(rings(99).assign(Share=lambda t: t["across"].astype(str) + "%"), tmp_path)


def test_pooling_keeps_every_row_and_attacks_give_no_row_a_label_that_it_lacked(tmp_path):
    task, data = loaded(rings(400), tmp_path, labelled=0.5)
    halves = [task.portion(data, lambda labels, start=start: np.arange(len(labels))[start::2]) for start in (0, 1)]
    assert len(task.pooled(halves).labelled) == len(data.labelled) == pytest.approx(len(data.train) / 2, rel=0.2)
    for attacked, share in ((task.flipped(data), 1), (task.tampered(data, 1.3), 0.3)):
        assert float((attacked.labelled.labels != data.labelled.labels).double().mean()) == pytest.approx(
            share, abs=0.15
        )


def test_a_wild_cell_does_not_set_its_features_scale(tmp_path):
    table = rings()
    table.loc[::200, "across"] = -9999
    task, data = loaded(table, tmp_path, missing=[])
    (model := task.model()).fit_scaling(data.train.features)
    assert [model.scaling[0, 0].sinh(), model.scaling[1, 0].exp()] == pytest.approx([1013, 5.6], abs=0.5)


def test_a_table_of_text_alone_is_learnt(tmp_path):
    table = rings(300)[["shift"]].assign(label=lambda t: t["shift"].str.upper())
    task, data = loaded(table, tmp_path, steps=20)
    task.train(model := task.model(), data, Turn(0.3, 0.4))
    answers = task.predict(model, tmp_path / "rows.csv", CPU)
    assert answers["label"].tolist() == table["label"].tolist() and set(answers["feature_1"]) == {"shift"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "lable"}, "no column 'lable'.*Did you mean 'label'"),
        ({"classes": ["inner", "middle"]}, r"line \d+: task.classes lacks the label 'Outer'"),
        ({"features": ["shift"]}, "line 2: .* is not a number"),
        ({"features": ["Label"]}, "a column twice"),
        ({"target": "across"}, "different labels"),
    ],
)
def test_a_bad_table_or_option_is_named(tmp_path, options, words):
    with pytest.raises(BractError, match=f"(?s){words}"):
        loaded(rings(), tmp_path, **options)


@pytest.mark.slow
def test_an_asynchronous_simulation_with_a_slow_site_gives_a_model_that_labels_and_explains(tmp_path):
    table = rings(2400).assign(**{f"noise_{n}": np.random.default_rng(n).normal(size=2400) for n in range(5)})
    saved(table.assign(label=table["label"].where(table.index % 3 == 0)), tmp_path / "rows.csv")
    (config := tmp_path / "rings.toml").write_text(
        "rounds = 6\ntask.name = 'labelling'\ntask.steps = 30\nstrategy.name = 'reputation'\nstrategy.fusion = true\n"
        "split.data = 'rows.csv'\nsplit.sites = 4\nsites.site-4.slowdown = 4\n"
    )
    run = simulate(config, out=tmp_path / "run", quiet=True)
    fast, slow = run.summary.sites["site-1"], run.summary.sites["site-4"]
    assert 0 < slow.exchanges < fast.exchanges and slow.weight > 0
    assert min(fast.metrics["accuracy"], fast.metrics["own_accuracy"]) > 0.85
    assert fast.metrics["salient_cost"] > 1.3 * fast.metrics["random_cost"] > 0
    assert audit(run.folder).replayed
    assert all(word in (run.folder / "report.html").read_text() for word in (">trained<", ">waited<", ">spoke<"))

    new = saved(table.drop(columns="label")[:300].iloc[:, ::-1], tmp_path / "new.csv")
    printed = subprocess.run([*BRACT, "predict", run.folder, new], capture_output=True, text=True, check=True).stdout
    answers = pd.read_csv(io.StringIO(printed))
    assert answers["line"].tolist() == [*range(2, 302)] and answers["confidence"].between(0.5, 1).all()
    assert (answers["label"] == table["label"][:300]).mean() > 0.85
    assert answers["feature_1"].isin(["across", "up"]).mean() > 0.6
    assert not predict(run.folder / "site-1.own.safetensors", new).equals(predict(run.folder, new))
    with pytest.raises(BractError, match="exists already"):
        predict(run.folder, new, out=new)


def test_a_prediction_stays_text_in_a_spreadsheet_and_on_a_terminal():
    answers = pd.DataFrame({"label": ["=1+2", "@x", "-cmd|x", "+A1", "-1.5", "a\x1b[2J", "low"], "x": -2.5})
    assert [line.rpartition(",")[0] for line in as_csv(answers).splitlines()[1:]] == [
        "'=1+2",
        "'@x",
        "'-cmd|x",
        "'+A1",
        "-1.5",
        "a [2J",
        "low",
    ]
