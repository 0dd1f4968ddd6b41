"""A site's model and data: from a model to an update, and from a sum to the next model.

A model passes between the steps as the bytes of its safetensors file, which the ledger knows by hash.
"""

import json
import os
from collections.abc import Iterator

import numpy as np
import safetensors.torch
import torch

from ..crypto.fixed import Floats
from ..proto.charter import sha256
from ..proto.config import SiteConfig, Terms
from ..proto.errors import BractError
from ..proto.preview import Preview
from ..tasks import make_task
from .conduct import Conduct

_SMALL_MODEL = 2**18
"""Below this many parameters more threads gain nothing, and on a busy machine they cost many times over."""


class Learner:
    def __init__(self, name: str, terms: Terms, site: SiteConfig, conduct: Conduct) -> None:
        self.name, self.conduct, self._terms = name, conduct, terms
        self._task = make_task(terms.task, site.options, site=name)
        place = _device(site.device)
        self._data = conduct.data(self._task, self._task.load(site.data, place))
        torch.manual_seed(terms.seed)
        self._module = self._task.model().to(place)
        self._tensors = {
            key: tensor
            for key, tensor in self._module.state_dict(keep_vars=True).items()
            if tensor.is_floating_point() and (tensor.requires_grad or not isinstance(tensor, torch.nn.Parameter))
        }
        scales = self._task.scales(self._module)
        self._scales = {key: scales.get(key, 1.0) for key in self._tensors}
        self.parameters = sum(tensor.numel() for tensor in self._tensors.values())
        if self.parameters < _SMALL_MODEL and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(1)
        self.examples = self._task.size(self._data)
        self.first_model = self._save()

    def train(self, model: bytes, round: int, typical_size: float | None) -> Floats:
        """The change that a round of training makes. The same round always draws the same batches."""
        self._load(model)
        update = np.empty(self.parameters)
        for tensor, part, _ in self._parts(update):
            part[:] = _flat(tensor)
        torch.manual_seed(int(sha256(f"{self._terms.seed} {self.name} {round}".encode())[:15], 16))
        progress = (round - 1) / self._terms.rounds
        self._task.train(self._module.train(), self._data, progress=progress, typical_size=typical_size)
        for tensor, part, scale in self._parts(update):
            part[:] = (_flat(tensor) - part) * scale
        return self.conduct.update(update, round)

    def apply(self, model: bytes, update: Floats) -> bytes:
        """The model after an update. Element by element on the CPU, so that every site gets the same bits."""
        self._load(model)
        with torch.no_grad():
            for tensor, part, scale in self._parts(update):
                tensor.copy_(torch.from_numpy(_flat(tensor) + part / scale).to(tensor.dtype).view_as(tensor))
        return self._save()

    def error(self, model: bytes) -> float:
        return self._task.error(self._load(model), self._data)

    def metrics(self, model: bytes) -> dict[str, float]:
        return self._task.metrics(self._load(model), self._data)

    def preview(self, model: bytes) -> Preview:
        return self._task.preview(self._load(model), self._data)

    def _parts(self, update: Floats) -> Iterator[tuple[torch.Tensor, Floats, float]]:
        """Each tensor, with its stretch of an update and its scale."""
        end = 0
        for key, tensor in self._tensors.items():
            start, end = end, end + tensor.numel()
            yield tensor, update[start:end], self._scales[key]

    def _load(self, model: bytes) -> torch.nn.Module:
        self._module.load_state_dict(safetensors.torch.load(model))
        return self._module.eval()

    def _save(self) -> bytes:
        tensors = {key: tensor.to("cpu", copy=True) for key, tensor in self._module.state_dict().items()}
        # One key, because safetensors writes several in no fixed order.
        about = json.dumps({"format": 1, "task": self._terms.task.model_dump(mode="json")}, sort_keys=True)
        return safetensors.torch.save(tensors, {"bract": about})


def _flat(tensor: torch.Tensor) -> Floats:
    return tensor.detach().flatten().cpu().double().numpy()


def _device(name: str) -> torch.device:
    gpus = [] if name == "cpu" else [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["cpu", *gpus, *(["cuda"] if gpus else [])]
    if name != "auto" and name not in known:
        raise BractError(f"There is no device {name!r} here.", f"Choose from: auto, {', '.join(known)}.")
    return torch.device(known[-1] if name == "auto" else name)
