"""The options that tasks have in common."""

import re
import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..proto.config import Count
from ..proto.schema import Options

MAX_CLASSES = 10_000


def class_key(name: str) -> str:
    """`Hot-Spot`, `hot spot` and `HOT_SPOT` are one class."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def class_names(names: Iterable[str]) -> list[str]:
    """The commonest spelling of each, in order."""
    spellings = {class_key(name): name for name, _ in reversed(Counter(sorted(names)).most_common())}
    return [spellings[key] for key in sorted(spellings)]


def _distinct(names: list[str]) -> list[str]:
    if len(class_names(names)) != len(names) or len(names) == 1:
        raise ValueError("it needs two or more names that differ in more than letter case, '-', '_' and spaces.")
    return names


Classes = Annotated[list[str], AfterValidator(_distinct), Field(max_length=MAX_CLASSES)]


class TrainingOptions(Options):
    epochs: float = Field(1.0, gt=0, le=1000, description="A site's passes over its training data in a round.")
    batch_size: Count | None = Field(None, le=2**20, description="Default: the data loader's, or 32.")
    learning_rate: float = Field(0.003, gt=0, description="At the start. It falls along a cosine.")
    weight_decay: float = Field(0.05, ge=0)
    momentum: Annotated[float, Field(ge=0, lt=1)] | Literal["auto"] = Field(0.0, description="Between rounds.")
    validation: float = Field(0.1, ge=0, le=0.4)
    test: float = Field(0.2, ge=0, le=0.4)
    small_data: int = Field(200, strict=True, ge=0, description="With fewer training examples, a site decays harder.")
    keep_duplicates: bool = False
    mixed_precision: bool = Field(False, description="16-bit arithmetic, where the device is faster at it.")


class ClassifierOptions(TrainingOptions):
    surveyed: ClassVar[tuple[str, ...]] = ("classes",)

    smoothing: float = Field(0.0, ge=0, lt=1, description="Label smoothing.")
    classes: Classes = Field(default_factory=list, description="In a simulation, by default all that the sites have.")


class TableOptions(Options):
    """How a site's table is read. A site may set these for itself."""

    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8-sig"
    sheet: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None


Missing = Annotated[
    list[float] | None, BeforeValidator(lambda given: [given] if type(given) in (int, float) else given)
]
"""Numbers that stand for no value. While it is unset, one that looks the part is an error."""


class ColumnOptions(TableOptions):
    """Those of a task that predicts one column of a table from others."""

    surveyed: ClassVar[tuple[str, ...]] = ("classes", "features", "categories")

    target: str
    missing: Missing = Field(None, description="Numbers that stand for no value, such as -999.")

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """Those that the model takes."""

    @model_validator(mode="after")
    def _name_each_once(self) -> Self:
        if len({*map(class_key, [self.target, *self.columns])}) <= len(self.columns):
            raise ValueError("target, features and categories name a column twice. Name each once.")
        return self
