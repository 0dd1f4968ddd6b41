"""A user's own task: its data loaders, its cleaning, its options and its faults."""

import math
import re
import runpy
import subprocess

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler, TensorDataset, WeightedRandomSampler

from bract.proto.errors import BractError
from bract.simulation import simulate
from bract.tasks import Turn
from bract.tasks.supervised import Classifier, Regressor
from own import Blobs, Federation, own_config
from pictures import write_pictures
from support import BRACT, ROOT

CPU = torch.device("cpu")
POINTS = TensorDataset(torch.arange(100.0)[:, None], torch.arange(100) % 2)


def loaded(given, base=Classifier, methods=(), **options):
    members = {"model": lambda self: nn.Linear(1, 2), "examples": lambda self, path: given, **dict(methods)}
    task = type("Given", (base,), members)(options)
    return task, task.load(ROOT / "README.md", CPU)


def values(part):
    return sorted(int(part[place][0]) for place in range(len(part)))


def test_a_sampler_keeps_its_loaders_apart_and_a_test_input_is_not_trained_on():
    loaders = [
        DataLoader(POINTS, 7, sampler=SubsetRandomSampler(range(*ends))) for ends in ((0, 70), (70, 80), (65, 70))
    ]
    task, data = loaded(tuple(loaders))
    assert [*map(values, (data.train, data.validation, data.test))] == [
        [*range(65)],
        [*range(70, 80)],
        [*range(65, 70)],
    ]
    assert task.cleaning(data).duplicates == 5


def test_training_keeps_a_loaders_batch_size_collation_and_weights():
    batches = []

    def collate(examples):
        batches.append([int(point) for point, _ in examples])
        return torch.utils.data.default_collate(examples)

    sampler = WeightedRandomSampler([1.0 * (index < 10) for index in range(100)], 100)
    task, data = loaded(DataLoader(POINTS, 20, sampler=sampler, collate_fn=collate), validation=0, test=0)
    task.train(task.model(), data, Turn(0, 1))
    assert [len(batch) for batch in batches] == [20] * 5
    assert max(map(max, batches)) < 10


def test_the_learning_rate_warms_up_and_falls_along_one_cosine_over_the_rounds():
    rates, decays = [], set()

    class Watched(torch.optim.SGD):
        def step(self):
            rates.append(self.param_groups[0]["lr"]), decays.add(self.param_groups[0]["weight_decay"])

    watched = {"optimizer": lambda self, model: Watched(model.parameters(), 2.0, weight_decay=0.1)}
    task, data = loaded(POINTS, methods=watched, validation=0, test=0, batch_size=4, small_data=100)
    for start in (0, 0.5):
        task.train(task.model(), data, Turn(start, start + 0.5))
    assert rates[2:] == pytest.approx([1 + math.cos(math.pi * (step + 0.5) / 50) for step in range(2, 50)])
    assert rates[0] < rates[1] < rates[2]
    assert decays == {0.1}
    task, data = loaded(POINTS, methods=watched, validation=0, test=0, small_data=101)
    task.train(task.model(), data, Turn(0, 1))
    assert decays == {0.1, 1}


def test_two_rounds_with_the_optimisers_notes_train_as_one_long_round_does(tmp_path):
    def trained(*turns, epochs):
        torch.manual_seed(0)
        given = [(torch.randn(2, 3, 3), place % 2) for place in range(20)]
        task, data = loaded(given, validation=0, test=0, batch_size=20, epochs=epochs)
        model, notes = nn.Sequential(nn.Conv2d(2, 2, 3), nn.Flatten()).to(memory_format=torch.channels_last), {}
        for start, end in turns:
            task.train(model, data, Turn(start, end, notes=notes))
            notes = {key: tensor.contiguous() for key, tensor in notes.items()}
        return model[0].weight

    assert torch.allclose(trained((0, 0.5), (0.5, 1), epochs=3), trained((0, 1), epochs=6), atol=1e-6)


def test_cleaning_screens_imputes_by_the_training_mean_drops_duplicates_and_counts_it_all():
    train = [([1, 10], 0), ([1, 10], 0), ([1, 10], 1), ([4, np.nan], 1), ([-5, 0], 0), ([7, 7], np.nan), ([2, 40], 0)]
    parts = (train, [], [([np.inf, 1000], 0)])
    given = tuple([(np.array(point, np.float32), label) for point, label in part] for part in parts)
    task, data = loaded(given, methods={"allows": lambda self, point, label: point[0] >= 0})
    assert [data.train[place][0].tolist() for place in range(4)] == [[1, 10], [1, 10], [4, 20], [2, 40]]
    assert data.test[0][0].tolist() == [2, 1000]
    assert str(task.cleaning(data)) == (
        "screened out 2 by rule; filled in 2 missing; dropped 1 repeated; kept 1 with conflicting targets; "
        "flagged the data as small"
    )


class Graph:
    def __init__(self, size):
        self.nodes = torch.full([3], size)

    def __repr__(self):
        return "Graph(3 nodes)"


def test_inputs_of_any_type_are_duplicates_only_if_they_hold_the_same():
    task, data = loaded([(Graph(size), 0) for size in (1, 2, 3, 1)])
    assert task.cleaning(data).duplicates == 1


def test_a_regressor_learns_from_named_inputs():
    class Sum(nn.Linear):
        def forward(self, one, other):
            return super().forward(torch.stack([one, other], dim=1))

    pairs = np.random.default_rng(0).normal(size=(300, 2)).tolist()
    given = [({"one": one, "other": other}, one - 2 * other) for one, other in pairs]
    task, data = loaded(given, Regressor, epochs=60, learning_rate=0.1, weight_decay=0)
    task.train(model := Sum(2, 1), data, Turn(0, 1))
    assert model.weight[0].tolist() == pytest.approx([1, -2], abs=0.01)
    assert task.metrics(model, data) == pytest.approx({"mae": 0, "rmse": 0, "r2": 1}, abs=0.01)


def test_one_logit_tells_two_classes_apart_and_too_few_outputs_are_explained():
    task, data = loaded(
        [(torch.tensor([place - 99.5]), place > 99) for place in range(200)], epochs=20, learning_rate=0.1
    )
    task.train(model := nn.Linear(1, 1), data, Turn(0, 1))
    assert task.metrics(model, data)["accuracy"] == 1
    logits, labels = task.outputs(model, data.validation, CPU)
    entropy = nn.functional.binary_cross_entropy_with_logits(logits[:, 0], labels.float())
    assert task.error(model, data) == pytest.approx(float(entropy) / math.log(2), abs=1e-6)
    task, data = loaded([(torch.tensor([1.0 * place]), 1 + place % 2) for place in range(20)])
    with pytest.raises(BractError, match=r"shape \(2,\), and the data has a class numbered 2"):
        task.train(task.model(), data, Turn(0, 1))


class Stream(IterableDataset):
    def __iter__(self):
        yield 1.0, 0


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (None, "returned nothing"),
        (DataLoader(Stream()), "no numbered examples"),
        (DataLoader(POINTS, batch_sampler=[[0]]), "makes its own batches"),
        ([{"x": 1, "y": 0}], "not a pair"),
        ([(1.0, 0.5)], "derive the task from Regressor"),
        ([(1.0, "wet")], "no task.classes"),
    ],
)
def test_data_of_the_wrong_kind_is_explained(given, words):
    with pytest.raises(BractError, match=words):
        loaded(given)


def test_options_are_checked_with_the_tasks_own_defaults():
    assert (Blobs({}).learning_rate, Blobs({"learning_rate": 1}).options.learning_rate) == (0.03, 1)
    for options, words in [({"learning_rate": -1}, "greater than 0"), ({"epoch": 1}, "Did you mean 'epochs'")]:
        with pytest.raises(BractError, match=words):
            Blobs(options)
    named = type("Named", (Blobs,), {"classes": ["wet", "dry"]})({})
    assert (named.number("Dry"), named.survey([ROOT])) == (1, {})
    with pytest.raises(BractError, match=r"task\.epochs: it should be greater than 0"):
        type("Idle", (Blobs,), {"epochs": 0})({})


FOLDERS = """
from torch import nn
from torchvision import datasets, transforms
from bract.tasks.supervised import Classifier
from beside import WIDTH

class Folders(Classifier):
    learning_rate, epochs = 0.3, 6
    def model(self):
        return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(WIDTH, len(self.classes)))
    def examples(self, path):
        return datasets.ImageFolder(path, transforms.ToTensor())
"""


def folders_config(folder, source=FOLDERS):
    (folder / "folders.py").write_text(source), (folder / "beside.py").write_text("WIDTH = 3")
    text = "rounds = 4\ntask.name = 'folders.py:Folders'\n"
    for number, kinds in enumerate((["burnt", "mossy"], ["mossy", "wet"], ["burnt", "wet"])):
        text += f"sites.s{number}.data = '{write_pictures(folder / str(number), kinds, start=100 * number)}'\n"
    (folder / "f.toml").write_text(text)
    return folder / "f.toml"


def test_torchvisions_folders_give_a_class_one_number_though_each_site_has_others(tmp_path):
    config = folders_config(tmp_path)
    (tmp_path / "1" / "wet" / "torn.png").write_text("torn")
    run = Federation(config, strategy__name="fedavg")
    assert [sorted({row.target for row in site.data.train.rows}) for site in run.sites.values()] == [
        [0, 1],
        [1, 2],
        [0, 2],
    ]
    assert run.accuracy() == 1
    assert run.sites["s1"].cleaning.unreadable == [str(tmp_path / "1" / "wet" / "torn.png")]


def test_a_fault_names_the_users_own_line(tmp_path):
    source = (
        FOLDERS.replace("nn.Flatten(),", "Broken(),")
        + "class Broken(nn.Module):\n    def forward(self, x):\n        return x.view(7)\n"
    )
    with pytest.raises(BractError, match=r"raised RuntimeError, at .*folders.py, line 15: shape"):
        Federation(folders_config(tmp_path, source))


def test_a_simulation_has_room_for_an_empty_site_and_for_a_loaders_workers(tmp_path):
    source = "import own\nfrom torch.utils.data import DataLoader\n"
    source += "class Workers(own.Blobs):\n    def examples(self, path):\n"
    source += "        return DataLoader(super().examples(path), 16, shuffle=True, num_workers=1)\n"
    (tmp_path / "workers.py").write_text(f"import sys\nsys.path.append({str(ROOT / 'tests')!r})\n{source}")
    config = own_config(tmp_path, "workers.py:Workers", counts=(200, 0, 150, 150), rounds=2, task__epochs=3)
    sites = simulate(config, out=tmp_path / "run", quiet=True).summary.sites
    assert {site.model_sha256 for site in sites.values()} == {sites["site-0"].model_sha256}
    assert (sites["site-1"].weight, sites["site-1"].metrics) == (0, {})
    assert sites["site-0"].metrics["accuracy"] > 0.9


def test_a_new_task_is_under_30_lines_and_passes_its_own_test(tmp_path):
    subprocess.run([*BRACT, "new", "task", "my-rings"], cwd=tmp_path, check=True)
    assert len((tmp_path / "my-rings/src/bract_my_rings/__init__.py").read_text().splitlines()) <= 30
    runpy.run_path(tmp_path / "my-rings/tests/test_bract_my_rings.py")["test_every_site_learns_it"](tmp_path)


def test_the_manuals_task_is_under_30_lines_and_learns(tmp_path):
    source = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "models.md").read_text(), re.DOTALL)[0]
    assert len(source.splitlines()) <= 30
    assert Federation(folders_config(tmp_path, source + "Folders = Parts"), task__epochs=5).accuracy() > 0.9


def test_the_text_example_learns_and_removes_and_shuffles_words():
    run = Federation(ROOT / "examples" / "text" / "federation.toml")
    assert run.accuracy() > 0.9
    words = [*"abcdefgh"]
    drawn = [run.sites["north"].task.augmented(words) for _ in range(2000)]
    assert np.mean([*map(len, drawn)]) == pytest.approx(8 * 0.9, abs=0.1)
    assert np.mean([each != sorted(each) for each in drawn]) == pytest.approx(0.2, abs=0.03)
