import numpy as np
import pandas as pd
import pytest
import torch

from bract.decisions import predict
from bract.proto.errors import BractError
from bract.tasks.forecast.interval import Errors
from bract.tasks.mnist.idx import read_part
from bract.tasks.mnist.task import Mnist
from bract.tasks.supervised import Regressor
from digits import write_digits
from own import Blobs
from pictures import write_pictures

CPU = torch.device("cpu")


def waves(path, times, spelling="%Y-%m-%d %H:%M"):
    """In the thousands, though the model was trained on values below 1."""
    noise = np.random.default_rng(0).normal(0, 20, len(times))
    pd.DataFrame({"time": times.strftime(spelling), "load": wave(times) + noise}).to_csv(path, index=False)
    return path


def wave(times):
    return 5000 + 1000 * np.sin(times.tz_convert(None).hour.to_numpy() * np.pi / 12)


@pytest.mark.parametrize(
    ("spelling", "first", "second"),
    [
        ("%d.%m.%Y %H:%M", "2024-10-27 02:00:00", "2024-10-27 02:00:00"),
        ("%Y-%m-%dT%H:%M:%S%z", "2024-10-27 02:00:00+02:00", "2024-10-27 03:00:00+02:00"),
    ],
)
def test_a_forecast_is_in_the_files_units_and_on_its_clock(finished, tmp_path, spelling, first, second):
    times = pd.date_range("2024-03-01", "2024-10-28", freq="h", tz="Europe/Berlin")
    answer = predict(finished.folder, waves(tmp_path / "a.csv", times[:-24], spelling))
    assert [str(answer["time"][row]) for row in (0, 1)] == [first, second]
    assert abs(answer["forecast"] - wave(times[-24:])).max() < 200
    assert (answer["lower"] <= answer["forecast"]).all() and (answer["forecast"] <= answer["upper"]).all()
    assert answer["coverage"][0] == pytest.approx(0.9, abs=0.03)


def test_a_short_history_gets_no_interval_and_a_shorter_one_no_forecast(finished, tmp_path, caplog):
    times = pd.date_range("2024-05-01", periods=24 * 7, freq="h", tz="UTC")
    answer = predict(finished.folder, waves(tmp_path / "a.csv", times))
    assert answer.count().to_dict() == {"time": 24, "forecast": 24, "lower": 0, "upper": 0, "coverage": 0}
    assert "too short" in caplog.text
    with pytest.raises(BractError, match=r"ends with 167 steps of 1h .* Give the last 7d"):
        predict(finished.folder, waves(tmp_path / "a.csv", times[1:]))


def test_the_coverage_is_measured_and_so_falls_when_errors_grow():
    values, origins = np.random.default_rng(0).normal(size=(3000, 6)), np.arange(3000)
    assert Errors(origins, values, 24).coverage(0.8, 2000) == pytest.approx(0.8, abs=0.02)
    values[2900:] *= 10
    assert Errors(origins, values, 24).coverage(0.8, 2900) < 0.3


def test_images_get_their_labels_and_one_that_is_torn_a_note(inspected, tmp_path):
    (write_pictures(tmp_path, count=2, start=900) / "=torn.png").write_bytes(b"\x89PNG")
    answer = predict(inspected.folder, tmp_path, out=tmp_path / "out.csv")
    assert [*answer["label"][1:].str.lower()] == ["burnt", "burnt", "mossy", "mossy", "wet", "wet"]
    assert "not an image" in answer["note"][0]
    assert predict(inspected.folder, tmp_path / "wet" / "900.png")["confidence"][0] == answer["confidence"][5]


def test_digits_are_labelled_as_the_test_figures_count_them(tmp_path):
    write_digits(tmp_path, (100, 50))
    model = (task := Mnist({})).model()
    answer = task.predict(model, next(tmp_path.glob("t10k-images*")), CPU)
    accuracy = (answer["label"].astype(int) == read_part(tmp_path, "t10k")[1]).mean()
    assert accuracy == pytest.approx(task.metrics(model, task.load(tmp_path, CPU))["accuracy"])


def test_a_model_of_ones_own_answers_every_example_in_order(tmp_path):
    class Doubler(Regressor):
        def model(self):
            return torch.nn.Linear(1, 1, bias=False).requires_grad_(False).apply(lambda layer: layer.weight.fill_(2))

        def examples(self, path):
            return [(torch.tensor([value]), None) for value in (1.0, 1.0, float("nan"), 4.0)]

    (path := tmp_path / "site").write_text("9")
    assert [*Doubler({}).predict(Doubler({}).model(), path, CPU)["prediction"]] == [2, 2, 4, 8]
    model = (task := Blobs({"classes": ["a", "b", "c"]})).model()
    scores = model(torch.tensor(np.array([point for point, _ in task.examples(path)])).float())
    assert [*task.predict(model, path, CPU)["label"]] == ["abc"[place] for place in scores.argmax(dim=1)]
