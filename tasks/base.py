"""What a site needs from a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import torch
from torch import nn

from ..proto.errors import Unsupported
from ..proto.preview import Preview
from .split import Labels

Data = TypeVar("Data")


class Task(ABC, Generic[Data]):
    """A model and the way to train and judge it. `Data` is one site's data, already split."""

    site_options: ClassVar[tuple[str, ...]] = ()
    """The options that a site may set for itself, because they do not shape the model."""

    headline: ClassVar[str]
    """The metric that the arena compares runs by. It is an error, unless it is `accuracy`."""

    @abstractmethod
    def model(self) -> nn.Module:
        """A new model. Its shape follows from the options alone, so that all sites build the same."""

    @abstractmethod
    def load(self, path: Path, device: torch.device) -> Data:
        """Read a site's data, or raise `BractError`."""

    @abstractmethod
    def size(self, data: Data) -> int:
        """The number of training examples."""

    def scales(self, model: nn.Module) -> dict[str, float]:
        """How much each tensor's change counts in an update's norm and inner products; 1 if not named."""
        return {}

    @abstractmethod
    def train(self, model: nn.Module, data: Data, *, progress: float, typical_size: float | None) -> None:
        """One round of training, with torch already seeded.

        `progress` runs from 0 towards 1 over the rounds. `typical_size` is the median of the sizes that
        the sites claimed in the last round, if there was one.
        """

    @abstractmethod
    def error(self, model: nn.Module, data: Data) -> float:
        """The validation error that the site votes by: without a unit, of the order of 1 for a useless model."""

    @abstractmethod
    def metrics(self, model: nn.Module, data: Data) -> dict[str, float]:
        """The figures on the test data."""

    def preview(self, model: nn.Module, data: Data) -> Preview | None:
        """Some test predictions beside the truth. They show the site's data, so they stay at the site."""
        return None

    # The rest is for simulations.

    def portion(self, data: Data, pick: Callable[[Labels], Labels]) -> Data:
        """One site's part of a data set. From the training examples' classes, `pick` gives the indices to keep."""
        raise Unsupported(
            "This task's data cannot be split among sites.", "Give each site a file, in place of [split]."
        )

    def tampered(self, data: Data, factor: float) -> Data:
        """`data` with its training targets multiplied by `factor`; or, if they are classes, wrong that much."""
        raise Unsupported("This task's targets cannot be tampered with.", "Choose another attack.")

    def flipped(self, data: Data) -> Data:
        """`data` with each training target turned into its opposite."""
        raise Unsupported("This task's targets cannot be flipped.", "Choose another attack.")

    def backdoored(self, data: Data) -> Data:
        """`data` that also teaches a wrong answer to inputs with a trigger."""
        raise Unsupported("This task has no backdoor.", "Choose another attack.")

    def tampering_success(self, model: nn.Module, unattacked: nn.Module, data: Data) -> float | None:
        """The share of test predictions that tampering has moved its way."""
        return None

    def backdoor_success(self, model: nn.Module, data: Data) -> float | None:
        """The share of test inputs that the trigger turns to the wrong answer."""
        return None
