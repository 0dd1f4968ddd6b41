"""Trained runs as voters: each gives a probability for every class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ..crypto.fixed import Floats
from ..proto.errors import BractError
from ..tasks.supervised import Classifier
from ..tasks.supervised.classifier import scores
from ..tasks.supervised.examples import Part
from ..tasks.training import class_key
from .observations import Observed
from .trained import Trained

_AT_ONCE = 1024


class Voter:
    def __init__(self, run: Path, task_file: str | None, device: str) -> None:
        self._trained = trained = Trained(run, task_file, device)
        if not (isinstance(trained.task, Classifier) and trained.task.classes):
            raise BractError(
                f"{run} is not a run of a classifier with named classes.",
                "Give a run of task vision, or of a Classifier that has task.classes.",
            )
        self._task, self.classes = trained.task, trained.task.classes
        self._model, self._device = trained.model, trained.device

    def vote(self, cases: Sequence[Observed], classes: Sequence[str]) -> tuple[Floats, dict[int, BractError]]:
        """A row a case, with a column for each of `classes`; and by row, why the model could not see a case."""
        votes, faults = np.zeros((len(cases), len(classes))), {}
        with self._trained.guarded():
            for start in range(0, len(cases), _AT_ONCE):
                inputs = {}
                for index, case in enumerate(cases[start : start + _AT_ONCE], start):
                    try:
                        inputs[index] = self._task.observed(case.cells, case.folder)
                    except BractError as error:
                        faults[index] = BractError(f"{case.place}: " * bool(case.place) + error.cause, error.remedy)
                if inputs:
                    votes[[*inputs]] = self._chances(Part.of_inputs(inputs.values()), classes)
        return votes, faults

    def validation(self, data: Path, classes: Sequence[str]) -> dict[bytes, tuple[str, Floats]]:
        """A site's validation examples, which no site trained on: by fingerprint, the true class and the vote."""
        with self._trained.guarded():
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
