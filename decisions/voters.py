"""Trained runs as voters: each gives a probability for every class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from ..crypto.fixed import Floats
from ..proto import files, model_file
from ..proto.errors import BractError
from ..tasks import faults_of, make_task
from ..tasks.devices import find_device
from ..tasks.supervised import Classifier
from ..tasks.supervised.classifier import scores
from ..tasks.supervised.examples import Part, Row
from ..tasks.supervised.source import Source
from ..tasks.training import class_key
from .observations import Observed

_AT_ONCE = 1024


class Voter:
    def __init__(self, run: Path, task_file: str | None, device: str) -> None:
        """A task that was a file runs only from the caller's own `task_file`, never from the one that a model names."""
        path = run if run.suffix == ".safetensors" else run / files.MODEL
        self._choice, self._device = model_file.task_of(path), find_device(device)
        if ".py:" in self._choice.name:
            if not task_file:
                raise BractError(
                    f"{run} is of the task {self._choice.name!r:.100}, and Bract runs no file that a model names.",
                    "Give your copy with --task FILE.py:CLASS.",
                )
            self._choice = self._choice.model_copy(update={"name": task_file})
        task = make_task(self._choice, home=Path.cwd() if task_file == self._choice.name else None)
        if not (isinstance(task, Classifier) and task.classes):
            raise BractError(
                f"{run} is not a run of a classifier with named classes.",
                "Give a run of task vision, or of a Classifier that has task.classes.",
            )
        self._task, self.classes = task, task.classes
        with faults_of(type(task), self._choice):
            self._model = task.untrained()
        try:
            self._model.load_state_dict(safetensors.torch.load_file(path))
        except RuntimeError:
            raise BractError(f"{path} does not fit its task's model.", "Give the task as it was in training.") from None
        self._model.to(self._device).eval()

    def vote(self, cases: Sequence[Observed], classes: Sequence[str]) -> tuple[Floats, dict[int, BractError]]:
        """A row a case, with a column for each of `classes`; and by row, why the model could not see a case."""
        votes, faults = np.zeros((len(cases), len(classes))), {}
        with faults_of(type(self._task), self._choice):
            for start in range(0, len(cases), _AT_ONCE):
                inputs = {}
                for index, case in enumerate(cases[start : start + _AT_ONCE], start):
                    try:
                        inputs[index] = self._task.observed(case.cells, case.folder)
                    except BractError as error:
                        faults[index] = BractError(f"{case.place}: " * bool(case.place) + error.cause, error.remedy)
                if inputs:
                    source = Source.of([(each, 0) for each in inputs.values()])
                    votes[[*inputs]] = self._chances(Part([Row(source, index, 0) for index in source.indices]), classes)
        return votes, faults

    def validation(self, data: Path, classes: Sequence[str]) -> dict[bytes, tuple[str, Floats]]:
        """A site's validation examples, which no site trained on: by fingerprint, the true class and the vote."""
        with faults_of(type(self._task), self._choice):
            if not len(part := self._task.load(data, self._device).validation):
                raise BractError(f"{data} has no validation examples.", "Give more data, or a CSV file of cases.")
            votes = self._chances(part, classes)
        return {row.fingerprint: (self.classes[row.target], vote) for row, vote in zip(part.rows, votes, strict=True)}

    def _chances(self, part: Part, classes: Sequence[str]) -> Floats:
        outputs = scores(self._task.outputs(self._model, part, self._device)[0])
        if outputs.shape[1:] != (len(self.classes),) or not outputs.isfinite().all():
            raise BractError(
                f"The model does not give a finite score for each of its {len(self.classes)} classes.",
                "Check the observations for missing values, and the model's last layer.",
            )
        columns = {class_key(name): column for column, name in enumerate(classes)}
        chances = np.zeros((len(part), len(classes)))
        chances[:, [columns[class_key(name)] for name in self.classes]] = torch.softmax(outputs.double(), 1).numpy()
        return chances
