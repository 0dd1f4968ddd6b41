import gzip

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bract.proto.errors import BractError
from bract.tasks import Turn
from bract.tasks.trajectory.task import Trajectory
from roads import saved, traffic

CPU = torch.device("cpu")
SHORT = {"history": 5, "horizon": 15, "neighbours": 3, "hidden": 12, "test_scenes": "*AD-0"}


def loaded(table, folder, **options):
    task = Trajectory(SHORT | options)
    return task, task.load(saved(table, folder / "tracks.csv"), CPU)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    task, data = loaded(traffic(scenes=8), tmp_path_factory.mktemp("traffic"), steps=150, learning_rate=0.02)
    torch.manual_seed(0)
    task.train(model := task.model(), data, Turn(0, 1))
    return task, model.eval()


def test_it_learns_from_the_neighbours_to_beat_constant_velocity_on_a_scene_it_has_not_seen(trained, tmp_path):
    task, model = trained
    figures = task.metrics(model, loaded(traffic(seed=1), tmp_path)[1])
    assert figures["ade"] < 0.6 * figures["constant_velocity_ade"] and figures["ade"] < figures["fde"]


def test_pooled_and_dealt_out_examples_are_the_sites_own_and_attacks_change_only_the_futures(tmp_path):
    (task, one), (_, other) = (loaded(traffic(scenes=3, seed=seed), tmp_path) for seed in (0, 1))
    pooled, dealt = task.pooled([one, other]), task.portion(other, lambda scenes: np.flatnonzero(scenes == 2))
    ends = [data.traffic.batch(data.train[-9:], task.options) for data in (pooled, dealt, other)]
    assert all(torch.equal(ends[0].moves, each.moves) and torch.equal(ends[0].future, each.future) for each in ends)
    assert task.size(dealt) < task.size(other) == task.size(pooled) - task.size(one)
    straight = ends[0].moves[:, 0, -1] * 15
    assert torch.allclose((task.flipped(one).poison(ends[0]) + ends[0].future)[:, -1] / 2, straight)
    assert torch.allclose(task.tampered(one, 1.3).poison(ends[0]), 1.3 * ends[0].future)


def test_constant_velocitys_errors_are_those_worked_out_by_hand(tmp_path):
    frames = np.arange(20)
    task, data = loaded(
        pd.DataFrame({"scene": "road-0", "frame": frames, "vehicle": 1, "x": 0.01 * frames**2, "y": 0}), tmp_path
    )
    misses = [0.01 * ahead * (ahead + 1) for ahead in range(1, 16)]
    expected = {"ade": np.mean(misses), "fde": misses[-1]}
    expected |= {f"constant_velocity_{name}": value for name, value in expected.items()}
    assert task.metrics(task.model(), data) == pytest.approx(expected, rel=1e-5)


def test_the_order_of_rows_the_maps_origin_and_its_north_change_nothing(trained, tmp_path):
    (task, model), table = trained, traffic(scenes=2)
    parked = table[table["vehicle"] == "car0"].assign(vehicle="parked", x=510, y=510)
    table = pd.concat([table, parked])
    turned = table.assign(x=4e6 - table["y"], y=table["x"] - 7e5).sample(frac=1, random_state=0)
    plain, moved = (task.metrics(model, loaded(each, tmp_path)[1]) for each in (table, pd.concat([turned, turned[:9]])))
    assert moved == pytest.approx(plain, rel=1e-3)


@given(st.integers(0, 999), st.floats(0, 0.5))
def test_with_any_gaps_the_inputs_are_finite_and_know_nothing_of_later_frames(tmp_path_factory, seed, share):
    table = traffic(scenes=1, vehicles=4, frames=30)
    table = table[(np.random.default_rng(seed).random(len(table)) >= share) | (table["vehicle"] == "car0")]
    other = table.assign(x=table["x"] + 9 * (table["frame"] > 12))
    batches = []
    for each in (table, other):
        task, data = loaded(each, tmp_path_factory.getbasetemp())
        batches.append(data.traffic.batch(torch.tensor([12]), task.options))  # car0 comes first
    assert all(
        torch.equal(getattr(batches[0], key), getattr(batches[1], key)) for key in ("moves", "offsets", "present")
    )
    assert batches[0].moves.isfinite().all() and not torch.equal(batches[0].future, batches[1].future)


def test_a_short_gap_is_bridged_but_never_a_target_and_a_long_one_ends_the_track(tmp_path):
    table = traffic(scenes=1, vehicles=1, frames=60)
    task, data = loaded(table[~table["frame"].isin([10, 11, *range(30, 36)])], tmp_path)
    assert task.cleaning(data).imputed == 2
    assert data.test.tolist() == [4, 5, 6, 7, 8, 9, 12, 13, 14, *range(34, 39)]
    assert data.traffic.batch(torch.tensor([8]), task.options).known[0, :4].tolist() == [True, False, False, True]


def test_a_dropout_is_no_part_of_a_track(tmp_path):
    table = traffic(scenes=1, vehicles=1, frames=60)
    table.loc[30, ["x", "y"]] = 0
    task, data = loaded(table, tmp_path)
    assert task.cleaning(data).screened == 2
    assert data.test.tolist() == [*range(4, 15), *range(35, 45)]


def test_it_predicts_in_the_files_own_coordinates(trained, tmp_path):
    (task, model), table = trained, traffic(scenes=2, seed=2)
    answer = task.predict(model, saved(table[table["frame"] < 20], tmp_path / "now.csv"), CPU)
    both = answer.merge(table, on=["scene", "frame", "vehicle"])
    assert len(both) == len(answer) == 2 * 8 * 15
    assert np.hypot(both["x_x"] - both["x_y"], both["y_x"] - both["y_y"]).mean() < 0.3


def test_a_packed_file_with_a_title_semicolons_and_other_letter_case_reads_alike(tmp_path):
    table = traffic(scenes=2)
    task, plain = loaded(table, tmp_path)
    text = "Tracks of May\n\n" + table.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "tracks.csv.gz").write_bytes(packed := gzip.compress(text.encode()))
    assert torch.equal(task.load(tmp_path / "tracks.csv.gz", CPU).traffic.places, plain.traffic.places)
    (tmp_path / "tracks.csv.gz").write_bytes(packed[:-40])
    with pytest.raises(BractError, match=r"not a whole \.gz file"):
        task.load(tmp_path / "tracks.csv.gz", CPU)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda t: t.drop(columns="y"), "has no column y"),
        (lambda t: t.assign(vehicle="car"), "line 3: vehicle 'car' has a second place"),
        (lambda t: t.assign(frame=t["frame"] / 10), "frame cannot be 0.1"),
        (lambda t: t.assign(frame=t["frame"] * 10), "task.stride = 10"),
        (lambda t: t[t["frame"] < 12], "The longest has 12"),
        (lambda t: t.assign(scene="lane"), "No scene .* matches"),
        (lambda t: t.assign(x=None), "no whole row"),
    ],
)
def test_a_bad_file_is_named_with_its_remedy(tmp_path, spoil, words):
    with pytest.raises(BractError, match=words):
        loaded(spoil(traffic(scenes=1)), tmp_path)
