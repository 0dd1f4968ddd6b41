"""What a site needs from a task."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, get_origin

from pydantic import Field, create_model

from ..crypto.fixed import Floats
from ..proto.cleaning import Cleaning
from ..proto.confusion import Confusion
from ..proto.errors import Unsupported
from ..proto.plugins import is_built_in
from ..proto.preview import Preview
from ..proto.schema import Options, validate
from .split import Labels

if TYPE_CHECKING:
    import pandas as pd
    import torch
    from torch import nn

    from .portable import Portable

Data = TypeVar("Data")


@dataclass(frozen=True)
class Turn:
    """Where a round of training stands in its run."""

    start: float
    end: float
    """The share of the run that is over before the round, and after it."""
    typical_size: float | None = None
    """The median of the sizes that the sites claimed in the last round, if there was one."""
    notes: dict[str, "torch.Tensor"] = field(default_factory=dict)
    """What the site's last round left here. It stays on the site's disk."""
    sites: int = 1
    """How many members the federation has."""
    width: int = 0
    """How many of the hidden units to train, for a task that has `held_units`."""
    proximal: float = 0
    """FedProx's mu, for a task that makes its gradients itself. Those from `backward` get the term unasked."""


class Task(ABC, Generic[Data]):
    """A model and the way to train and judge it. `Data` is one site's data, already split."""

    options_type: ClassVar[type[Options]] = Options

    site_options: ClassVar[tuple[str, ...]] = ()
    """The options that a site may set for itself, because they do not shape the model."""

    headline: str
    """The metric that runs are compared by. It is an error, unless it is `accuracy`."""

    by_unit: ClassVar[tuple[str, ...]] = ()
    """Where sites differ in their hidden units, the tensors that have a row for each."""

    longest_update: ClassVar[float | None] = None
    """In typical lengths: what a site cuts its update down to, where honest training can make it seem an attack."""

    chartered: Mapping[str, Any] = MappingProxyType({})
    """The options as the federation has set them, without the site's own."""

    home = Path()
    """Where a path in its options starts: a simulation's configuration, or else the working folder."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        """Each option becomes an attribute."""
        self.options: Any = validate(self.schema(), options, where="task")
        vars(self).update(self.options)

    @classmethod
    def schema(cls) -> type[Options]:
        """A plug-in adds an option by an annotated attribute, and changes a default by a plain one."""
        fields: dict[str, Any] = {
            name: (
                info.rebuild_annotation(),
                Field(getattr(cls, name), description=info.description, validate_default=True),
            )
            for name, info in cls.options_type.model_fields.items()
            if hasattr(cls, name)
        }
        for kind in reversed(cls.__mro__):
            for name, hint in ({} if is_built_in(kind) else inspect.get_annotations(kind, eval_str=True)).items():
                if not (name in fields or name.startswith("_") or get_origin(hint) is ClassVar):
                    fields[name] = hint, getattr(cls, name, ...)
        return create_model(cls.__name__, __base__=cls.options_type, __doc__=cls.__doc__, **fields)

    @abstractmethod
    def model(self) -> "nn.Module":
        """A new model. Its shape follows from the options alone, so that all sites build the same."""

    @abstractmethod
    def load(self, path: Path, device: "torch.device") -> Data:
        """Read a site's data, or raise `BractError`."""

    @abstractmethod
    def size(self, data: Data) -> int:
        """The number of training examples. A site with none gives no updates, and takes part in the rest."""

    def cleaning(self, data: Data) -> Cleaning:
        return Cleaning()

    def scales(self, model: "nn.Module") -> dict[str, float]:
        """How much each tensor's change counts in an update's norm and inner products: 1 if not named.

        A tensor with 0 is never sent.
        """
        return {}

    def momentum_for(self, sites: int, rounds: int) -> float:
        """A round starts ahead of the shared model by this share of the last round's step (Nesterov's momentum).

        It must not fall as there are more `sites`.
        """
        return 0

    @abstractmethod
    def train(self, model: "nn.Module", data: Data, turn: Turn) -> None:
        """One round of training, with the random generators already seeded."""

    @abstractmethod
    def error(self, model: "nn.Module", data: Data) -> float | None:
        """The validation error that the site votes by: without a unit, of the order of 1 for a useless model.

        None if the site has no data to judge by.
        """

    @abstractmethod
    def metrics(self, model: "nn.Module", data: Data) -> dict[str, float]:
        """The figures on the test data."""

    def validating(self, data: Data) -> Data:
        """For the gate: `data` with its validation part in the place of its test part."""
        parts: Any = data
        if not (is_dataclass(data) and hasattr(data, "validation") and hasattr(data, "test")):
            raise Unsupported("This task has no metrics on its validation data.", "Give it a method `validating`.")
        swapped: Data = replace(parts, test=parts.validation)
        return swapped

    def confusion(self, model: "nn.Module", data: Data) -> Confusion | None:
        """A classifier's answers on the test data, for the report's table of classes. It needs a metric `macro_f1`."""
        return None

    def preview(self, model: "nn.Module", data: Data) -> Preview | None:
        """Some test predictions beside the truth. They show the site's data, so they stay at the site."""
        return None

    def predict(self, model: "nn.Module", path: Path, device: "torch.device") -> "pd.DataFrame":
        """For `bract predict`: the model's answers to the file at `path`."""
        raise Unsupported(
            "This task makes no predictions from a file.",
            "Give it a method `predict`.",
        )

    def portable(self, model: "nn.Module", path: Path | None) -> "Portable":
        """For `bract export`: the model with its preprocessing. `path` is a site's data, if the user gave any."""
        raise Unsupported("This task's model cannot be exported.", "Give it a method `portable`.")

    def untrained(self) -> "nn.Module":
        """A model to load trained weights into."""
        return self.model()

    # For a task that scales its inputs by all sites' data.

    def statistics(self, data: Data) -> Floats | None:
        """Numbers that the sites add up under encryption before the first round: as many at each site."""
        return None

    def scale_by(self, model: "nn.Module", totals: Floats) -> None:
        """Put what follows from their sum into the first model. Every machine must come to the same bits."""
        raise Unsupported("This task has statistics, and no use for their sum.", "Give it a method `scale_by`.")

    def doubt(self, data: Data, totals: Floats) -> str | None:
        """Why that sum does not fit this site's data, if so. It goes on the ledger."""
        return None

    # For a task whose options have a `width_option`.

    def held_units(self) -> int:
        """How many of the model's hidden units this site trains: the first so many."""
        return 0

    def widened(self, model: "nn.Module", data: Data) -> "tuple[nn.Module, dict[str, Any]] | None":
        """The finished model with the site's local units, if it has any, and the options that give its shape."""
        return None

    # The rest is for simulations.

    def survey(self, paths: Sequence[Path]) -> dict[str, Any]:
        """Values for those of `options_type.surveyed` that are unset, from all sites' data."""
        return {}

    def portion(self, data: Data, pick: Callable[[Labels], Labels]) -> Data:
        """One site's part of a data set. From the training examples' classes, `pick` gives the indices to keep."""
        raise Unsupported(
            "This task's data cannot be split among sites.", "Give each site a file, in place of [split]."
        )

    def pooled(self, parts: Sequence[Data]) -> Data:
        """All sites' training data as one, on which a round takes as many examples as all the sites' rounds do."""
        raise Unsupported(
            "This task's data cannot be pooled.", "Give the task a method `pooled`, or use --no-baselines."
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

    def tampering_success(self, model: "nn.Module", unattacked: "nn.Module", data: Data) -> float | None:
        """The share of test predictions that tampering has moved its way."""
        return None

    def backdoor_success(self, model: "nn.Module", data: Data) -> float | None:
        """The share of test inputs that the trigger turns to the wrong answer."""
        return None
