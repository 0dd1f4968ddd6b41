"""Tasks with awkward models, and their federations in the test's own process."""

import json
import time
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from bract.clients.conduct import Conduct
from bract.clients.learner import Learner
from bract.proto.records import Outcome, Weighing
from bract.proto.settings import load_config
from bract.simulation.arena.ring import Ring
from bract.simulation.survey import surveyed
from bract.tasks.supervised import Classifier


class Blobs(Classifier):
    """A site's file holds how many points it has."""

    learning_rate = 0.03
    small_data = 0

    def model(self):
        return nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 3))

    def examples(self, path):
        random = np.random.default_rng(list(path.name.encode()))
        labels = random.integers(3, size=int(path.read_text()))
        return list(zip(self.spread(random.normal(size=(len(labels), 4)) + 4 * np.eye(4)[labels]), labels, strict=True))

    def spread(self, points):
        return points


class Normed(Blobs):
    """Its features' variances differ by 10^12, and one never changes."""

    epochs = 20

    def model(self):
        return nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 3))

    def spread(self, points):
        return points * [1e5, 0.1, 1, 0]


class Narrow(Blobs):
    dtype: str

    def model(self):
        return super().model().to(getattr(torch, self.dtype))


class Tied(Blobs):
    def model(self):
        one, other = nn.Linear(4, 4), nn.Linear(4, 4)
        other.weight = one.weight
        return nn.Sequential(one, nn.ReLU(), other, nn.ReLU(), nn.Linear(4, 3))


class Frozen(Blobs):
    def model(self):
        model = super().model()
        model[0].requires_grad_(False)
        return model


class Drift(Blobs):
    """Each tensor moves by noise of a set size. `later` takes over from halfway."""

    counts: list[int]
    sizes: list[float]
    later: list[float] | None = None
    shift: float = 0
    dtype: str = "float64"
    start: float = 0
    linger: float = 0

    def model(self):
        return nn.ParameterList(torch.full([n], self.start, dtype=getattr(torch, self.dtype)) for n in self.counts)

    def train(self, model, data, turn):
        for tensor, size in zip(model, self.later if self.later and turn.start >= 0.5 else self.sizes, strict=True):
            tensor.data = tensor.data.double() + size * (torch.randn(len(tensor)).double() + 1) + self.shift

    def error(self, model, data):
        return 1

    def metrics(self, model, data):
        time.sleep(self.linger)
        return {}


def own_config(folder, task, counts=(200, 150, 100, 100), **terms):
    for number, count in enumerate(counts):
        (folder / f"site-{number}").write_text(str(count))
    lines = [f"{key.replace('__', '.')} = {json.dumps(value)}" for key, value in ({"rounds": 3} | terms).items()]
    lines += [f"task.name = {json.dumps(task if ':' in task else f'{__file__}:{task}')}"]
    lines += [f"sites.site-{number}.data = 'site-{number}'" for number in range(len(counts))]
    (folder / "own.toml").write_text("\n".join(lines))
    return folder / "own.toml"


class Federation:
    """An encrypted run that keeps the model that each round starts from, and each site's own after its training."""

    def __init__(self, path, **settings):
        home = Path(path).parent
        config = surveyed(load_config(path, ((k.replace("__", "."), v) for k, v in settings.items())), home)
        self.before, self.trained = {}, {}
        federation = self

        class Watched(Learner):
            def train(self, model, round, typical_size):
                update = super().train(model, round, typical_size)
                federation.before[round] = safetensors.torch.load(model)
                state = {key: tensor.clone() for key, tensor in self._module.state_dict().items()}
                federation.trained.setdefault(round, {})[self.name] = state
                return update

        self.sites = {
            name: Watched(name, config.terms, site, Conduct(), home=home, split=config.split)
            for name, site in config.sites.items()
        }
        ring = Ring(config.terms, self.sites, home)
        self.model, self.rounds, self.transcript = ring.play({}), ring.transcript.closed, ring.transcript
        self.state = self.before[len(self.rounds) + 1] = safetensors.torch.load(self.model)
        self.verdicts = {round[Outcome].verdict for round in self.rounds}

    def changes(self, number, key):
        """What a round did to a tensor, and what the plain weighted mean of the sites' own would have."""
        before, shares = self.before[number][key].double(), self.rounds[number - 1][Weighing].shares
        mean = sum(share * (self.trained[number][site][key].double() - before) for site, share in shares.items())
        return self.before[number + 1][key].double() - before, mean

    def error(self, number, key):
        actual, expected = self.changes(number, key)
        return float((actual - expected).norm() / expected.norm())

    def accuracy(self):
        return min(site.metrics(self.model)["accuracy"] for site in self.sites.values() if site.size)
