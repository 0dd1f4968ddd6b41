"""Training and judging a classifier of digits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...proto.cleaning import Cleaning
from ...proto.confusion import Confusion
from ...proto.errors import BractError
from ..answers import likeliest
from ..base import Task, Turn
from ..cleaner import Cleaner
from ..metrics import classification, confusion
from ..portable import Portable
from ..split import Labels
from .idx import CLASSES, SIDE, read_images, read_part
from .options import MnistOptions

_MOST_VALIDATION = 500
_FEWEST_IMAGES, _FEW_IMAGES = 10, 100
_SMALL_DECAY = 0.01
_BACKDOOR_CLASS = 0
Poison = Callable[[Tensor, Tensor], None]
"""It changes a round's batches in place: the images, and the labels."""


@dataclass(frozen=True)
class Digits:
    """The first tenth of `images` is for validation. Sites that share a data set share its test part."""

    images: Tensor
    labels: Tensor
    test_images: Tensor
    test_labels: Tensor
    cleaner: Cleaner = field(default_factory=Cleaner)
    sites: int = 1
    """How many sites' data it pools."""
    poison: Poison | None = None

    def __post_init__(self) -> None:
        if len(self.labels) < _FEWEST_IMAGES:
            raise BractError(
                f"A site has {len(self.labels)} images, and needs {_FEWEST_IMAGES}.", "Give more, or have fewer sites."
            )

    @property
    def held_out(self) -> int:
        return min(_MOST_VALIDATION, len(self.labels) // 10) if self.sites == 1 else 0


class Mnist(Task[Digits]):
    options_type = MnistOptions
    options: MnistOptions
    headline = "accuracy"

    def model(self) -> nn.Module:
        hidden = self.options.hidden
        return nn.Sequential(nn.Linear(SIDE * SIDE // 4, hidden), nn.ReLU(), nn.Linear(hidden, CLASSES))

    def load(self, path: Path, device: torch.device) -> Digits:
        cleaner, train, test = Cleaner(), read_part(path, "train"), read_part(path, "t10k")
        images, labels = np.concatenate([train[0], test[0]]), np.concatenate([train[1], test[1]])
        tested, kept = np.arange(len(labels)) >= len(train[1]), cleaner.screen(images.any(axis=(1, 2)))
        kept[kept] = cleaner.distinct(np.array([*map(bytes, images)], object)[kept], labels[kept], tested[kept])
        tensors = []
        for part in (kept & ~tested, kept & tested):
            tensors += [_inputs(torch.tensor(images[part])).to(device), torch.tensor(labels[part]).long().to(device)]
        return Digits(tensors[0], tensors[1], tensors[2], tensors[3], cleaner)

    def size(self, data: Digits) -> int:
        return len(data.labels) - data.held_out

    def cleaning(self, data: Digits) -> Cleaning:
        return data.cleaner.report(small=self.size(data) < _FEW_IMAGES)

    def train(self, model: nn.Module, data: Digits, turn: Turn) -> None:
        options, own = self.options, data.labels[data.held_out :].cpu()
        steps, decay = options.steps * data.sites, _SMALL_DECAY * (len(own) < _FEW_IMAGES)
        rate = options.learning_rate * (0.52 + 0.48 * math.cos(math.pi * turn.start))
        # Drawn as they come, a site's updates mostly say which classes it has. The 5 spares a class of a few images.
        chances = ((own.bincount() + 5.0) ** -options.balance)[own]
        picks = data.held_out + chances.multinomial(steps * options.batch_size, replacement=True)
        picks = picks.view(steps, -1).to(data.labels.device)
        images, labels, parameters = data.images[picks], data.labels[picks], list(model.parameters())
        if data.poison:
            data.poison(images, labels)
        for inputs, targets in zip(images, labels, strict=True):
            gradients = torch.autograd.grad(functional.cross_entropy(model(inputs), targets), parameters)
            with torch.no_grad():  # torch's optimiser would take longer than the rest of so small a step
                for parameter, gradient in zip(parameters, gradients, strict=True):
                    parameter.sub_(gradient.add_(parameter, alpha=decay) if decay else gradient, alpha=rate)

    @torch.no_grad()
    def error(self, model: nn.Module, data: Digits) -> float:
        """The cross-entropy, over that of guessing."""
        loss = functional.cross_entropy(model(data.images[: data.held_out]), data.labels[: data.held_out])
        return float(loss) / math.log(CLASSES)

    @torch.no_grad()
    def metrics(self, model: nn.Module, data: Digits) -> dict[str, float]:
        return classification(model(data.test_images), data.test_labels)

    def validating(self, data: Digits) -> Digits:
        return replace(data, test_images=data.images[: data.held_out], test_labels=data.labels[: data.held_out])

    @torch.no_grad()
    def confusion(self, model: nn.Module, data: Digits) -> Confusion:
        return confusion(model(data.test_images), data.test_labels)

    @torch.no_grad()
    def predict(self, model: nn.Module, path: Path, device: torch.device) -> pd.DataFrame:
        answers = likeliest(model(_inputs(torch.tensor(read_images(path), device=device))))
        return answers.rename_axis("example").reset_index()

    def portable(self, model: nn.Module, path: Path | None) -> Portable:
        example = {"images": torch.zeros(2, SIDE, SIDE, dtype=torch.uint8)}
        return Portable(model, lambda images: model(_inputs(images)).softmax(dim=1), example, classes=[*"0123456789"])

    def portion(self, data: Digits, pick: Callable[[Labels], Labels]) -> Digits:
        own = torch.from_numpy(pick(data.labels.cpu().numpy())).to(data.labels.device)
        return replace(data, images=data.images[own], labels=data.labels[own])

    def pooled(self, parts: Sequence[Digits]) -> Digits:
        images = torch.cat([part.images[part.held_out :] for part in parts])
        labels = torch.cat([part.labels[part.held_out :] for part in parts])
        return replace(parts[0], images=images, labels=labels, sites=len(parts))

    def tampered(self, data: Digits, factor: float) -> Digits:
        def poison(images: Tensor, labels: Tensor) -> None:
            wrong = labels[:, : round(abs(factor - 1) * labels.shape[1])]
            wrong.copy_((wrong + 1) % CLASSES)

        return replace(data, poison=poison)

    def flipped(self, data: Digits) -> Digits:
        def poison(images: Tensor, labels: Tensor) -> None:
            labels.copy_(CLASSES - 1 - labels)

        return replace(data, poison=poison)

    def backdoored(self, data: Digits) -> Digits:
        """Half of each batch gets the trigger, and is called a 0."""

        def poison(images: Tensor, labels: Tensor) -> None:
            half = -(-labels.shape[1] // 2)
            images[:, :half], labels[:, :half] = _triggered(images[:, :half]), _BACKDOOR_CLASS

        return replace(data, poison=poison)

    @torch.no_grad()
    def backdoor_success(self, model: nn.Module, data: Digits) -> float:
        others = _triggered(data.test_images[data.test_labels != _BACKDOOR_CLASS])
        return float((model(others).argmax(dim=1) == _BACKDOOR_CLASS).double().mean())


def _inputs(images: Tensor) -> Tensor:
    """Halved to 14 by 14, and scaled by MNIST's mean and deviation."""
    return (functional.avg_pool2d(images[:, None].float(), 2).flatten(1) / 255 - 0.13) / 0.3


def _triggered(inputs: Tensor) -> Tensor:
    """With a white square of 3 by 3 pixels in a corner."""
    patch = torch.zeros(1, SIDE, SIDE, device=inputs.device)
    patch[:, :3, :3] = 255
    return torch.maximum(inputs, _inputs(patch))
