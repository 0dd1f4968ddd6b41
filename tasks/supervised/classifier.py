"""A model that gives a score for each class."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...proto.confusion import Confusion
from ...proto.errors import BractError, Unsupported, listed
from ...proto.schema import Options
from ..answers import likeliest
from ..metrics import classification, confusion, named
from ..portable import Portable
from ..split import Labels
from ..training import ClassifierOptions, class_key, class_names
from .examples import Examples, Part
from .source import Source
from .task import Supervised


class Classifier(Supervised):
    """A target is a class's number, or its name in `classes`."""

    options_type: ClassVar[type[Options]] = ClassifierOptions
    options: ClassifierOptions
    headline = "accuracy"
    classes: list[str]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(scores(outputs), targets, label_smoothing=self.options.smoothing)

    def observed(self, case: Mapping[str, str], folder: Path) -> Any:
        """For `bract decide`: an example's input, from a row of observations. A path there starts at `folder`."""
        raise Unsupported("This task takes no observations.", "Give it a method `observed`.")

    def confusion(self, model: nn.Module, data: Examples) -> Confusion | None:
        if not len(data.test):
            return None
        outputs, labels = self.outputs(model, data.test, data.device)
        return confusion(scores(outputs), labels, self.classes)

    def portable(self, model: nn.Module, path: Path | None) -> Portable:
        plain = super().portable(model, path)

        def chances(**inputs: Tensor) -> Tensor:
            return scores(plain.function(**inputs)).softmax(dim=1)

        return replace(plain, function=chances, classes=named(chances(**plain.inputs), self.classes))

    def survey(self, paths: Sequence[Path]) -> dict[str, Any]:
        if self.classes:
            return {}
        names: set[str] = set()
        for source in (source for path in paths for source in self._sources(path).values() if source.indices):
            if folders := {id(found): found for index in source.indices if (found := _folders(source, index))}:
                names.update(*folders.values())
            elif isinstance(source.example(source.indices[0])[1], str):
                names.update(name for index in source.indices if (name := str(source.example(index)[1]).strip()))
        return {"classes": class_names(names)} if names else {}

    def tampered(self, data: Examples, factor: float) -> Examples:
        def poison(labels: Tensor) -> Tensor:
            return (labels + (torch.rand(len(labels)) < abs(factor - 1))) % count

        count = self._count(data)
        return replace(data, poison=poison)

    def flipped(self, data: Examples) -> Examples:
        count = self._count(data)
        return replace(data, poison=lambda labels: count - 1 - labels)

    def number(self, name: str) -> int | None:
        return self._numbers.get(class_key(name))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {class_key(name): number for number, name in enumerate(self.classes)}

    def _count(self, data: Examples) -> int:
        return len(self.classes) or 1 + int(self._strata(data.train).max(initial=1))

    def _target(self, source: Source, index: int, target: Any) -> int | None:
        # torchvision numbers the folders that a site has, so one number can mean another class at each site.
        if folders := _folders(source, index):
            target = folders[target]
        if isinstance(target, str):
            if (number := self.number(target)) is None and target.strip():
                known = f"which task.classes lacks: {listed(self.classes)}" if self.classes else "and no task.classes"
                raise BractError(
                    f"There is a class {target!r:.60} in the data, {known}.",
                    "List every site's classes in task.classes, or take those examples out.",
                )
            return number
        values = torch.as_tensor(math.nan if target is None else target).double().flatten().tolist()
        if len(values) == 1 and math.isnan(values[0]):
            return None
        if len(values) != 1 or not values[0].is_integer() or not 0 <= values[0] < (len(self.classes) or math.inf):
            raise BractError(
                f"The target of {source.name(index)} is {target!r:.60}, which is not a class.",
                "Give a class's name or its number from 0. To predict an amount, derive the task from Regressor.",
            )
        return int(values[0])

    def _check(self, outputs: Tensor, part: Part) -> None:
        if (shape := scores(outputs).shape[1:])[1:] or (highest := self._strata(part).max()) >= shape[0]:
            found = f"has a class numbered {highest}" if len(shape) == 1 else "has one class an example"
            raise BractError(
                f"The model gives scores of shape {tuple(outputs.shape[1:])}, and the data {found}.",
                "Give the model one output for each class, and count the classes from 0.",
            )

    def _strata(self, part: Part) -> Labels:
        return np.array([row.target for row in part.rows], np.int64)

    def _error(self, outputs: Tensor, targets: Tensor) -> float:
        """The cross-entropy, over that of guessing."""
        return float(functional.cross_entropy(scores(outputs), targets)) / math.log(scores(outputs).shape[1])

    def _metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        return classification(scores(outputs), targets)

    def _answers(self, outputs: Tensor) -> pd.DataFrame:
        return likeliest(scores(outputs), self.classes)


def scores(outputs: Tensor) -> Tensor:
    """A column for each class. A single output is the logit of class 1 against class 0."""
    return functional.pad(outputs.reshape(-1, 1), (1, 0)) if outputs.shape[1:].numel() == 1 else outputs


def _folders(source: Source, index: int) -> list[str]:
    """The class folders that an example's number counts, if it is from one of torchvision's."""
    dataset = source.origin(index)[0]
    numbered = hasattr(dataset, "class_to_idx") and hasattr(dataset, "samples")
    return dataset.classes if numbered and not getattr(dataset, "target_transform", None) else []
