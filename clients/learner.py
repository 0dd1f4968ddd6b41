"""A site's model and data: from a model to an update, and from a sum to the next model.

A model passes between the steps as the bytes of its safetensors file, which the ledger knows by hash.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from ..crypto.fixed import Floats, length
from ..proto.charter import sha256
from ..proto.config import SiteConfig, Split, Terms
from ..proto.errors import BractError
from ..proto.plugins import fault, returned_at
from ..proto.preview import Preview
from ..strategies import make_strategy
from ..tasks import make_task
from ..tasks.split import deal
from .conduct import Conduct

_SMALL_MODEL = 2**18
"""Below this many parameters more threads gain nothing, and on a busy machine they cost many times over."""


class Learner:
    def __init__(
        self,
        name: str,
        terms: Terms,
        site: SiteConfig,
        conduct: Conduct,
        *,
        home: Path | None = None,
        split: Split | None = None,
    ) -> None:
        """`home` and `split` are a simulation's."""
        self.name, self.conduct, self._terms = name, conduct, terms
        self._proximal = make_strategy(terms, home).proximal
        self.task = make_task(terms.task, site.options, site=name)
        place = _device(site.device)
        # Seeding every kind of device takes a millisecond, as long as a small model's training.
        self._seed = torch.default_generator.manual_seed if place.type == "cpu" else torch.manual_seed
        self.data = self._read(site.data, place)
        if split:
            self.data = self.task.portion(self.data, lambda labels: deal(labels, split, terms.seed)[name])
        self._training_data = conduct.data(self.task, self.data)
        torch.manual_seed(terms.seed)
        self._module = self.task.model().to(place)
        self._tensors = {
            key: tensor
            for key, tensor in self._module.state_dict(keep_vars=True).items()
            if tensor.is_floating_point() and (tensor.requires_grad or not isinstance(tensor, torch.nn.Parameter))
        }
        # Flower's strategies expect the model's own units.
        scales = {} if terms.strategy.is_flowers else self.task.scales(self._module)
        self._scales = {key: scales.get(key, 1.0) for key in self._tensors}
        self.parameters = sum(tensor.numel() for tensor in self._tensors.values())
        if self.parameters < _SMALL_MODEL and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(1)
        self.examples = conduct.examples(self.task.size(self._training_data))
        self.first_model = self._save()

    def train(self, model: bytes, round: int, typical_size: float | None) -> Floats:
        """The site's update."""
        honest = self.fit(model, round, typical_size, self._training_data)
        if not isinstance(update := self.conduct.update(honest, round), np.ndarray):
            place = returned_at(self.conduct.update, honest, round)
            raise fault(f"Attack {type(self.conduct).__name__!r}", f"returned {update!r:.40}, not an array", place)
        return update

    def fit(self, model: bytes, round: int, typical_size: float | None, data: object) -> Floats:
        """The change that a round of training makes. The same round always draws the same batches."""
        self.load(model)
        update = np.empty(self.parameters)
        for tensor, part, _ in self._parts(update):
            part[:] = _flat(tensor)
        self._seed(int(sha256(f"{self._terms.seed} {self.name} {round}".encode())[:15], 16))
        progress = (round - 1) / self._terms.rounds
        with ExitStack() as hooks:
            for tensor in self._tensors.values():
                if self._proximal and tensor.requires_grad:
                    hooks.callback(tensor.register_hook(_pull(tensor, self._proximal)).remove)
            self.task.train(self._module.train(), data, progress=progress, typical_size=typical_size)
        for tensor, part, scale in self._parts(update):
            part[:] = (_flat(tensor) - part) * scale
        return update

    def apply(self, model: bytes, update: Floats) -> bytes:
        self.load(model, update)
        return self._save()

    def heading(self, model: bytes) -> Floats:
        """The direction from the first model to this one, as an update of length 1."""
        heading, now, first = np.empty(self.parameters), *map(safetensors.torch.load, (model, self.first_model))
        for key, (_, part, scale) in zip(self._tensors, self._parts(heading), strict=True):
            part[:] = (_flat(now[key]) - _flat(first[key])) * scale
        heading /= length(heading) or 1
        return heading

    def error(self, model: bytes, update: Floats | None = None) -> float:
        return self.task.error(self.load(model, update), self.data)

    def metrics(self, model: bytes) -> dict[str, float]:
        return self.task.metrics(self.load(model), self.data)

    def preview(self, model: bytes) -> Preview | None:
        return self.task.preview(self.load(model), self.data)

    def load(self, model: bytes, update: Floats | None = None) -> torch.nn.Module:
        """The site's module, set to a model plus any update. It adds on the CPU, so all sites get the same bits."""
        self._module.load_state_dict(safetensors.torch.load(model))
        with torch.no_grad():
            for tensor, part, scale in () if update is None else self._parts(update):
                tensor.copy_(torch.from_numpy(_flat(tensor) + part / scale).to(tensor.dtype).view_as(tensor))
        return self._module.eval()

    def _read(self, path: Path, place: torch.device) -> Any:
        return self.task.load(path, place)

    def _parts(self, update: Floats) -> Iterator[tuple[torch.Tensor, Floats, float]]:
        """Each tensor, with its stretch of an update and its scale."""
        end = 0
        for key, tensor in self._tensors.items():
            start, end = end, end + tensor.numel()
            yield tensor, update[start:end], self._scales[key]

    def _save(self) -> bytes:
        tensors = {key: tensor.to("cpu", copy=True) for key, tensor in self._module.state_dict().items()}
        # One key, because safetensors writes several in no fixed order.
        about = json.dumps({"format": 1, "task": self._terms.task.model_dump(mode="json")}, sort_keys=True)
        return safetensors.torch.save(tensors, {"bract": about})


def _pull(tensor: torch.Tensor, strength: float) -> Callable[[torch.Tensor], torch.Tensor]:
    """Adds the gradient of FedProx's term, strength / 2 * |tensor - start|², whatever the task's loss."""
    start = tensor.detach().clone()
    return lambda gradient: gradient + strength * (tensor.detach() - start)


def _flat(tensor: torch.Tensor) -> Floats:
    return tensor.detach().flatten().cpu().double().numpy()


def _device(name: str) -> torch.device:
    gpus = [] if name == "cpu" else [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["cpu", *gpus, *(["cuda"] if gpus else [])]
    if name != "auto" and name not in known:
        raise BractError(f"There is no device {name!r} here.", f"Choose from: auto, {', '.join(known)}.")
    return torch.device(known[-1] if name == "auto" else name)
