"""A finished run's model, with its task."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from ..proto import files, model_file
from ..proto.charter import sha256
from ..proto.errors import BractError
from ..tasks import faults_of, make_task, own_options
from ..tasks.devices import find_device


class Trained:
    def __init__(
        self, run: Path, task_file: str | None, device: str, settings: Mapping[str, Any] | None = None
    ) -> None:
        """A task that was a file runs only from the caller's own `task_file`, never from the one that a model names.

        `settings` are those that a site may make for itself.
        """
        self._path = files.model_in(run)
        self._choice, self.device = model_file.task_of(self._path), find_device(device)
        if self._choice.is_file:
            if not task_file:
                raise BractError(
                    f"{run} is of the task {self._choice.name!r:.100}, and Bract runs no file that a model names.",
                    "Give your copy with --task FILE.py:CLASS.",
                )
            self._choice = self._choice.model_copy(update={"name": task_file})
        home = Path.cwd() if task_file == self._choice.name else None
        self.task = make_task(self._choice, own_options(self._choice, settings or {}, home), home=home)

    @property
    def about(self) -> dict[str, str]:
        """What ties a copy of the model to its run's ledger."""
        return {"task": Path(self._choice.name).name, "model_sha256": sha256(self._path.read_bytes())}

    def guarded(self) -> AbstractContextManager[None]:
        return faults_of(type(self.task), self._choice)

    @cached_property
    def model(self) -> nn.Module:
        with self.guarded():
            model = self.task.untrained()
        try:
            model.load_state_dict(safetensors.torch.load_file(self._path))
        except RuntimeError:
            raise BractError(
                f"{self._path} does not fit its task's model.", "Give the task as it was in training."
            ) from None
        return model.to(self.device).eval()
