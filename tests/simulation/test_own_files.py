"""From a folder of files to a model, with no configuration."""

import pandas as pd
import pytest

from bract.audit import audit
from bract.proto.errors import BractError
from bract.simulation import DEMO, simulate
from bract.simulation.check import check
from bract.simulation.review import report
from bract.simulation.source import read_source
from pictures import write_pictures
from roads import reactions, saved, traffic
from support import small_config


def meter(name, days=60):
    return pd.read_csv(DEMO.parent / f"{name}.csv", parse_dates=["time"], nrows=24 * days)


def test_a_folder_of_unlike_files_gives_a_model_and_every_answer(tmp_path):
    (folder := tmp_path / "meters").mkdir()
    meter("trade").to_excel(folder / "Trade 2016.xlsx", index=False)
    meter("plant").sample(frac=1, random_state=0).to_parquet(folder / "plant.parquet")
    (meter("evening").set_index("time").resample("2h").mean() - 0.3).to_csv(folder / "<b>.csv.gz", sep=";", decimal=",")
    (folder / "README.txt").write_text("Three meters.")
    run = simulate(folder, out=tmp_path / "run", settings={"rounds": 2, "task.hidden": 8, "task.steps": 4}, quiet=True)
    assert [*run.summary.baselines.gains(run.summary.metrics)] == ["b", "Trade-2016", "plant"]
    assert audit(run.folder).log.charter.terms.task.options["resample"] == "2h"
    assert all(site.metrics["r2"] > 0 for site in run.summary.sites.values())
    assert not [each for each in report(run.folder) if each.answer.startswith("Not ")]


def test_the_task_follows_from_the_data(tmp_path):
    for kind in ("tracks", "tables", "photos", "empty", "twice"):
        (tmp_path / kind).mkdir()
    saved(traffic(1), tmp_path / "tracks" / "a.csv"), saved(reactions(), tmp_path / "tables" / "server.csv")
    write_pictures(tmp_path / "photos" / "a", count=1)
    assert read_source(tmp_path / "tracks", {})[0].task.name == "trajectory"
    assert read_source(tmp_path / "photos", {})[0].task.name == "vision"
    config, _ = read_source(tmp_path / "tables", {"task.target": "yield"})
    assert (config.task.name, [*config.sites]) == ("tabular", ["server-site"])
    with pytest.raises(BractError, match="holds no site's data"):
        read_source(tmp_path / "empty", {})
    (tmp_path / "twice" / "a.csv").touch(), (tmp_path / "twice" / "A.xlsx").touch()
    with pytest.raises(BractError, match="would both be the site"):
        read_source(tmp_path / "twice", {})
    small_config(tmp_path / "twice")
    assert read_source(tmp_path / "twice", {})[0].rounds == 3


def test_check_says_how_a_series_is_read_and_what_cleaning_changes(tmp_path):
    rows = meter("trade").assign(load=2.0 + pd.Series(range(24 * 60)) % 3, spare=1.5)
    path = saved(pd.concat([rows.drop([9, 10]), rows[:4]]), tmp_path / "a.csv")
    with pytest.raises(BractError, match=r"task\.value"):
        check(path)
    (tmp_path / "f.toml").write_text('[sites.a]\ndata = "a.csv"\nvalue = "load"')
    facts = check(path, config=tmp_path / "f.toml")
    assert facts == check(path, settings={"value": "LOAD"})
    assert facts["Rows"] == "1,442, with 1,438 readings"
    assert facts["Value"] == "'load', from 2 to 4, sum 4315"
    assert facts["Gaps"] == "1; the longest lacks 2h"
    assert facts["Cleaning"] == "filled in 2 missing; dropped 4 repeated"
    assert "would stop" in check(path, settings={"value": "load", "window": "8w"})["Training"]


def test_check_shows_a_tables_columns_and_a_folders_classes(tmp_path):
    facts = check(saved(reactions(), tmp_path / "a.csv"), settings={"target": "yield"})
    assert (facts["Task"], facts["Not used"]) == ("tabular", "id")
    assert {*facts["Input 'catalyst'"].removeprefix("text: ").split(", ")} == {"Pt", "Pd", "Ni on alumina"}
    (write_pictures(tmp_path / "photos", count=2) / "wet" / "torn.jpg").write_bytes(b"\xff\xd8")
    facts = check(tmp_path / "photos")
    assert facts["Classes"] == "burnt, mossy, wet"
    assert "torn.jpg" in facts["Cleaning"]
