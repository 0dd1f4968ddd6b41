"""Each task's ONNX file against the task's own path from the same raw input."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image

from bract.clients.conduct import Conduct
from bract.clients.learner import Learner
from bract.decisions import export, predict
from bract.decisions.graph import graph_of
from bract.proto.config import Config
from bract.proto.errors import BractError
from bract.simulation.survey import surveyed
from bract.tasks.mnist.idx import read_part
from bract.tasks.portable import Portable
from bract.tasks.vision.images import read_image
from digits import write_digits
from pictures import write_pictures
from roads import reactions, rings, saved, traffic
from support import ROOT, TESTS


class Exported:
    """A model with random weights, so that no path through it is zero."""

    def __init__(self, folder, path, give=False, noise=0.2, **options):
        config = surveyed(Config(task=options, sites={"a": {"data": path}}), folder)
        self.site = site = Learner("a", config.terms, config.sites["a"], Conduct(), home=folder)
        first = site.first_model if site.statistics is None else site.scaled(site.statistics)
        if options["name"] == "labelling":
            first = site.apply(first, site.train(first, 1, None))
        model = site.apply(first, np.random.default_rng(0).normal(0, noise, site.parameters))
        (folder / "model.safetensors").write_bytes(model)
        self.module, own = site.load(model), options["name"] if ":" in options["name"] else None
        self.path = export(folder, data=path if give else None, task=own)
        self.session = onnxruntime.InferenceSession(self.path)
        self.about = {key: json.loads(text) for key, text in self.session.get_modelmeta().custom_metadata_map.items()}

    def __call__(self, **inputs):
        return self.session.run(None, inputs)

    def on_table(self, table):
        given = {"numbers": table[self.about["numbers"]].to_numpy(float)}
        return self(**given, texts=table[self.about["texts"]].fillna("").to_numpy(object))


def test_a_regressor_takes_text_and_gaps_and_its_file_names_no_path(tmp_path):
    table = reactions(200)
    exported = Exported(tmp_path, saved(table, tmp_path / "a.csv"), name="tabular", target="yield")
    table.loc[:3, "catalyst"], table.loc[2:6, "heat"] = ["PT", "Ru", None, "ni on alumina"], np.nan
    expected = predict(tmp_path, saved(table, tmp_path / "new.csv")).sort_values("line")["value"]
    assert exported.on_table(table)[0] == pytest.approx(expected.to_numpy(), rel=1e-9)
    assert expected.std() > 0.01 and exported.about["target"] == "yield"
    assert not any(str(place).encode() in exported.path.read_bytes() for place in (ROOT, sys.prefix, tmp_path))
    with pytest.raises(BractError, match="exists already"):
        export(tmp_path)


def test_a_labeller_needs_a_file_for_its_categories(tmp_path):
    path = saved(table := rings(120), tmp_path / "a.csv")
    labels, chances = Exported(tmp_path, path, give=True, noise=0.05, name="labelling", steps=2).on_table(table)
    expected = predict(tmp_path, path)
    assert [*labels] == [*expected["label"]] and chances.max(axis=1) == pytest.approx(expected["confidence"], abs=1e-4)
    with pytest.raises(BractError, match=r"values of shift.*--data"):
        export(tmp_path, tmp_path / "other.onnx")


@pytest.mark.parametrize("give", [False, True])
def test_a_forecast_is_in_the_sites_own_units(tmp_path, give):
    table = pd.read_csv(ROOT / "simulation/demo/trade.csv").iloc[: 60 * 24]
    table.iloc[1300:1302, 1] = np.nan
    exported = Exported(tmp_path, saved(table, tmp_path / "a.csv"), give, 0.005, name="forecast", window="3d", hidden=4)
    data, origins = exported.site.data, np.array([1302, 1310, 1333])
    inputs = {"history": data.series.to_numpy()[origins[:, None] + np.arange(-72, 0)]}
    inputs["start"] = pd.to_datetime(table.iloc[origins, 0]).to_numpy("datetime64[s]").astype(np.int64)
    inputs |= {} if give else {"mean": np.full(3, data.offset), "deviation": np.full(3, data.unit)}
    expected = data.in_own_units(exported.module, torch.tensor(origins))
    assert exported(**inputs)[0] == pytest.approx(expected, abs=1e-4 * data.unit)


def test_images_of_any_size_are_resized_and_normalised_inside(tmp_path):
    write_pictures(tmp_path / "a", count=4)
    options = {"weights": "none", "backbone": "resnet18", "layers": 2, "frozen": 0, "image_size": [32, 32]}
    exported = Exported(tmp_path, tmp_path / "a", noise=0.01, name="vision", **options)
    task, paths = exported.site.task, sorted(tmp_path.glob("a/*/0.png"))
    pixels = torch.stack([read_image(path, (32, 32))[0] for path in paths])
    expected = exported.module(task.prepare(pixels, training=False)).softmax(dim=1).detach().numpy()
    labels, chances = exported(images=np.array([Image.open(path) for path in paths]))
    assert chances == pytest.approx(expected, abs=2e-3) and expected.std(axis=0).max() > 0.02
    assert [*labels] == [task.classes[best] for best in expected.argmax(axis=1)]


def test_digits_come_as_bytes(tmp_path):
    exported = Exported(tmp_path, write_digits(tmp_path, (20, 9)), name="mnist")
    labels, _ = exported(images=read_part(tmp_path, "t10k")[0])
    assert [*labels] == [*map(str, exported.module(exported.site.data.test_images).argmax(dim=1).tolist())]


def test_a_scene_gets_the_paths_that_predict_gives(tmp_path):
    exported = Exported(tmp_path, saved(traffic(), tmp_path / "a.csv"), name="trajectory", neighbours=2)
    random = np.random.default_rng(1)
    steps = random.normal(0, 0.1, (12, 10, 2)) + random.normal(0, 1, (12, 1, 2))
    steps[3], steps[4, 4:] = 0, 0  # one is parked, and one has stopped
    tracks = random.uniform(0, 70, (12, 1, 2)) + steps.cumsum(axis=1)
    tracks[1, :6], tracks[2, :9], tracks[11] = np.nan, np.nan, tracks[11] + 500
    rows = [("s", frame, f"{car:02}", *tracks[car, frame]) for car in range(12) for frame in range(10)]
    scene = pd.DataFrame(rows, columns=["scene", "frame", "vehicle", "x", "y"]).dropna()
    expected = predict(tmp_path, saved(scene, tmp_path / "now.csv")).sort_values(["vehicle", "frame"])
    (places,) = exported(tracks=tracks)
    assert np.isnan(places[2]).all()
    assert np.delete(places, 2, axis=0).reshape(-1, 2) == pytest.approx(expected[["x", "y"]].to_numpy(), abs=5e-3)
    assert np.isfinite(exported(tracks=tracks[:1])[0]).all()


def test_a_users_own_model_needs_an_example(tmp_path):
    (tmp_path / "a").write_text("30")
    exported = Exported(tmp_path, tmp_path / "a", give=True, name=f"{TESTS}/own.py:Blobs")
    points = np.random.default_rng(0).normal(size=(5, 4))
    labels, chances = exported(input=points)
    assert chances == pytest.approx(exported.module(torch.tensor(points).float()).softmax(1).detach().numpy(), abs=1e-6)
    assert [*labels] == [*map(str, chances.argmax(axis=1))]
    assert onnx.load(exported.path).graph.input[0].type.tensor_type.shape.dim[0].dim_param == "rows"
    with pytest.raises(BractError, match="--data"):
        export(tmp_path, tmp_path / "other.onnx", task=f"{TESTS}/own.py:Blobs")


def test_a_model_that_fails_without_a_word_is_explained():
    def unfinished(rows):
        raise NotImplementedError

    with pytest.raises(BractError, match="as ONNX: NotImplementedError"):
        graph_of(Portable(torch.nn.Identity(), unfinished, {"rows": torch.zeros(2, 3)}), {})
