import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bract.audit import audit
from bract.decisions import export, predict
from bract.decisions.prediction import as_csv
from bract.proto.errors import BractError
from bract.proto.records import Opening
from bract.proto.settings import load_terms
from bract.simulation import simulate
from bract.tasks import Turn, check_task, make_task
from bract.tasks.tabular.scaling import Moments, sums_of
from bract.tasks.tabular.task import Tabular
from own import Federation
from roads import reactions, reactions_config, saved
from support import BRACT, ROOT, records

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
WITHOUT_TORCH = """
import json, sys
sys.modules["torch"] = sys.modules["bract"] = None
import onnxruntime, pandas
session, table = onnxruntime.InferenceSession(sys.argv[1]), pandas.read_csv(sys.argv[2])
about = session.get_modelmeta().custom_metadata_map
inputs = {"numbers": float, "texts": object}
print(*session.run(["label"], {k: table[json.loads(about[k])].to_numpy(t) for k, t in inputs.items()})[0])
"""


def loaded(table, folder, device=CPU, **options):
    path, options = saved(table, folder / "rows.csv"), {"target": "yield"} | options
    task = Tabular(Tabular(options).survey([path]) | options)
    return task, task.load(path, device)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Three labs with three optimisers and widths, each in its own range of heat."""
    folder = tmp_path_factory.mktemp("labs")
    own = {"sites.b.optimizer": "br", "sites.c.optimizer": "scg", "sites.b.hidden": 8, "sites.c.hidden": 10}
    config = reactions_config(folder, **own, **{"gate.metric": "accuracy", "gate.at_least": 0.9})
    return simulate(config, out=folder / "run", quiet=True)


def test_labs_of_three_widths_pass_the_gate_with_the_papers_weights(run):
    summary, page = run.summary, (run.folder / "report.html").read_text(encoding="utf-8")
    assert summary.gate.passed and summary.gate.figure >= 0.9 and 1 < summary.rounds < 20
    assert f"was passed in round {summary.rounds}" in page and "Confusion matrix" in page
    assert all(sorted(round.weights.values()) == pytest.approx([1 / 7, 2 / 7, 4 / 7], abs=1e-3) for round in run.rounds)
    assert {opening.width for _, opening in records(run.folder, Opening)} == {6}
    assert {name for name, site in summary.sites.items() if "own_accuracy" in site.metrics} == {"b", "c"}
    assert sum(row[name] for name, row in summary.classes.confusion.items()) > 0.8 * 180
    assert audit(run.folder).replayed


def test_a_sites_own_model_has_the_shared_units_and_its_local_ones(run, tmp_path):
    from safetensors.torch import load_file

    shared, own = (load_file(run.folder / name) for name in ("model.safetensors", "c.own.safetensors"))
    assert (len(shared["inner"]), len(own["inner"])) == (6, 10) and own["outer"][6:].any()
    assert all(torch.equal(own[key][:6], shared[key]) for key in ("inner", "outer"))
    assert len(predict(run.folder / "c.own.safetensors", saved(reactions(5), tmp_path / "new.csv"))) == 5


def test_predict_ranks_conditions_and_onnx_gives_the_same_classes_without_torch(run, tmp_path):
    table = reactions(300, seed=7)
    path = saved(table.drop(columns="yield"), tmp_path / "new.csv")
    printed = subprocess.run([*BRACT, "predict", run.folder, path], capture_output=True, text=True, check=True).stdout
    ranked = pd.read_csv(io.StringIO(printed))
    assert [*ranked["rank"]] == [*range(1, 301)] and ranked["p_high"].is_monotonic_decreasing
    assert table["yield"][ranked["id"][:30]].min() > 2 and (ranked["line"] == ranked["id"] + 2).all()
    assert table["yield"][predict(run.folder, path, settings={"prefer": "LOW"})["id"][:20].astype(int)].max() < 1.1
    command = [sys.executable, "-c", WITHOUT_TORCH, export(run.folder, tmp_path / "edge.onnx"), path]
    labels = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert labels == [*ranked.sort_values("line")["label"]] and {*labels} == {"low", "medium", "high"}


def test_predict_names_what_the_model_had_to_guess_and_keeps_text_as_text(run, tmp_path):
    (path := tmp_path / "new.csv").write_text("label;Heat;pressure;catalyst;=a\nx;;0;Ru;=1+1\ny;2e6;0;pt;\n")
    answers = predict(run.folder, path).sort_values("line")
    assert answers[["missing", "unusual", "given_label"]].values.tolist() == [
        ["heat, catalyst", "", "x"],
        ["", "heat", "y"],
    ]
    assert ",'=a\n" in as_csv(answers) and ",'=1+1\n" in as_csv(answers)


def test_rehearsal_keeps_a_regressor_from_forgetting_the_other_labs_conditions(tmp_path):
    def error(**settings):
        run = Federation(
            reactions_config(tmp_path, **{"task.classes": [], "task.hidden": 16}), encryption="none", **settings
        )
        return max(site.metrics(run.model)["rmse"] for site in run.sites.values())

    assert error() < min(0.25, error(task__rehearsal=0) / 2)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("optimizer", ["lm", "br", "scg", "adam"])
def test_each_optimiser_learns_from_text_and_gaps(tmp_path, optimizer, device):
    table = reactions(600)
    table.loc[::50, "pressure"], table.loc[1::50, "catalyst"], table.loc[2::50, "yield"] = np.nan, "n/a", np.nan
    task, data = loaded(
        table, tmp_path, torch.device(device), optimizer=optimizer, hidden=6, steps=3, weight_decay=0.01
    )
    torch.manual_seed(0)
    task.scale_by(model := task.model().to(device), task.statistics(data))
    task.train(model, data, Turn(0, 1))
    assert task.metrics(model, data)["r2"] > 0.95
    assert (task.cleaning(data).imputed, task.cleaning(data).screened) == (24, 12)


@given(st.integers(0, 99), st.integers(-12, 12))
def test_the_sums_give_the_pooled_moments(seed, exponent):
    random = np.random.default_rng(seed)
    rows = (random.normal(size=(90, 3)) @ random.normal(size=(3, 3)) + 100) * 10.0**exponent
    rows[random.random(rows.shape) < 0.2], rows[:30, 0] = np.nan, np.nan
    parts = [sums_of(part) for part in np.split(rows, 3)]
    found, means = Moments.of(sum(parts)), np.nanmean(rows, axis=0)
    assert np.array([found.means, found.deviations]) == pytest.approx(
        np.array([means, np.nanstd(rows, axis=0)]), rel=1e-8, abs=0
    )
    assert found.correlations == pytest.approx(np.corrcoef(np.where(np.isnan(rows), means, rows).T), abs=1e-6)
    assert not any(found.misfits(Moments.of(part)) for part in parts)


def test_a_stray_sentinel_sets_no_scale_and_a_constant_counts_for_nothing(tmp_path):
    table = reactions(300).assign(lid=0.1)
    table.loc[5, "pressure"] = -9999
    task, data = loaded(table, tmp_path, missing=[])
    task.scale_by(model := task.model(), task.statistics(data))
    assert model.scaling[1, 1] < 0.002 and not model.standard(data.train.features + 1)[:, 2].any()
    assert loaded(table, tmp_path, missing=[-9999])[1].cleaner.report(small=False).imputed == 1


def test_a_number_on_a_cut_is_in_the_class_below_in_the_hydrogen_example(tmp_path):
    choice = load_terms(ROOT / "examples/hydrogen/federation.toml").task
    options = check_task(choice)
    table = pd.DataFrame(dict.fromkeys(options.features, range(5)) | {options.target: [0, 1, 1.01, 2, 2.01]})
    task = make_task(choice.model_copy(update={"test": 0, "validation": 0}))
    labels = task.load(saved(table, tmp_path / "a.csv"), CPU).train.labels
    assert [options.labels[label] for label in labels] == ["low", "low", "medium", "medium", "high"]


def test_blocks_hold_back_each_stretchs_last_rows_and_a_random_split_goes_by_content(tmp_path):
    table, shares = reactions(100).assign(heat=range(100)), {"features": ["heat"], "validation": 0.1, "test": 0.3}
    data = loaded(table, tmp_path, blocks=2, **shares)[1]
    assert data.test.features[:, 0].tolist() == [*range(35, 50), *range(85, 100)]
    assert data.validation.features[:, 0].tolist() == [*range(30, 35), *range(80, 85)]
    one, other = (loaded(each, tmp_path, split="random", **shares)[1].test for each in (table, table[::-1]))
    assert one.features.tolist() == other.features.tolist()[::-1] and 20 < len(one) < 40


@pytest.mark.parametrize(
    ("target", "classes"), [(["ok", "Bad", "bad"], ["Bad", "ok"]), ([0, 1, 1.0], ["0", "1"]), ([1, 2, 3], [])]
)
def test_the_survey_finds_the_columns_and_whether_the_target_is_a_class(tmp_path, target, classes):
    task = loaded(reactions(60).assign(**{"yield": target * 20}), tmp_path)[0]
    assert (task.features, [*map(str.title, task.classes)]) == (
        ["heat", "pressure", "catalyst"],
        [*map(str.title, classes)],
    )
    assert task.categories == {"catalyst": ["Ni on alumina", "Pd", "Pt"]}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"hidden": 400}, r"2,801 weights.*2,500.*scg.*hidden to 357"),
        ({"target": "yeild"}, "Did you mean 'yield'"),
        ({"classes": [50, 60]}, "every row in one class"),
        ({"classes": [2, 1]}, "must rise"),
        ({"classes": [1, "high"]}, "either cuts"),
        ({"classes": [1, 2], "names": ["a", "b"]}, "one name more"),
        ({"classes": [1, 2], "prefer": "hihg"}, "Did you mean 'high'"),
        ({"categories": {"catalyst": ["Pt", "Pd"]}}, r"line \d+: task.categories.catalyst lacks .*alumina"),
        ({"categories": {}}, "list its values in task.categories"),
        ({"ranges": {"heat": [0, 1]}}, "ranges lacks 'pressure'"),
        ({"optimizer": "sgd"}, "'lm', 'br', 'scg' or 'adam'"),
    ],
)
def test_bad_options_are_named(tmp_path, options, words):
    with pytest.raises(BractError, match=words):
        loaded(reactions(30), tmp_path, **options)
