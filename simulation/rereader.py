"""A simulated site in a worker that plays many."""

from pathlib import Path
from typing import Any

import torch

from ..clients.conduct import Conduct
from ..clients.learner import Learner
from ..proto.config import Config

_loaded: dict[tuple[str, Path, torch.device, str], Any] = {}


class Rereader(Learner):
    """The worker reads each file once for all the sites and runs of one `job`."""

    def __init__(self, job: str, name: str, config: Config, conduct: Conduct, home: Path) -> None:
        self._job, self._options = job, repr(config.sites[name].options)
        site = config.sites[name].model_copy(update={"slowdown": 1})  # nobody here goes by the real clock
        super().__init__(name, config.terms, site, conduct, home=home, split=config.split)

    def _read(self, path: Path, place: torch.device) -> Any:
        if any(key[0] != self._job for key in _loaded):
            _loaded.clear()
        if (key := (self._job, path, place, self._options)) not in _loaded:
            _loaded[key] = super()._read(path, place)
        return _loaded[key]
