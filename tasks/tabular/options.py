"""The options of task `tabular`."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ...proto.config import Count
from ...proto.errors import BractError
from ...proto.schema import suggest
from ..training import ColumnOptions, class_key

MAX_INPUTS, MAX_CLASSES = 128, 100
_NAMES = {2: ["low", "high"], 3: ["low", "medium", "high"]}
_LOWER = BeforeValidator(lambda word: str(word).lower())


def _one_kind(classes: Any) -> Any:
    if not isinstance(classes, list) or not all(type(each) in (int, float, str) for each in classes):
        raise ValueError("it should be a list of cuts or of names.")
    if len({isinstance(each, str) for each in classes}) > 1:
        raise ValueError('give either cuts, such as [1, 2], or names, such as ["low", "high"].')
    return classes


class TabularOptions(ColumnOptions):
    """Predict one column of a table of measurements, as a class or as a number, by a small sigmoid network."""

    width_option: ClassVar[str | None] = "hidden"

    target: str = Field(description="The column to predict.")
    classes: Annotated[list[float] | list[str], BeforeValidator(_one_kind)] = Field(
        default_factory=list, description="Cuts of a number, or a text's labels. With none, it predicts the number."
    )
    names: list[str] = Field(default_factory=list, description="For the classes that the cuts make, from the lowest.")
    features: list[str] = Field(default_factory=list, description="The columns to go by. In a simulation, found.")
    categories: dict[str, list[str]] = Field(
        default_factory=dict, description="The values of each of those that is text. In a simulation, found."
    )
    ranges: dict[str, tuple[float, float]] = Field(
        default_factory=dict, description="Each number's lowest and highest value, in place of the sites' statistics."
    )
    split: Annotated[Literal["blocks", "random"], _LOWER] = "blocks"
    blocks: Count = Field(10, description="How many stretches of the file each give their last rows to the test.")
    validation: float = Field(0.1, ge=0, le=0.4)
    test: float = Field(0.2, ge=0, le=0.4)
    hidden: Count = Field(16, le=1024)
    optimizer: Annotated[Literal["lm", "br", "scg", "adam"], _LOWER] = "lm"
    steps: Count = Field(2, le=10_000, description="In a round: of lm and br; scg takes 15 times as many, adam 100.")
    weight_decay: float = Field(1.0, ge=0, description="Times the errors' variance over the weights'.")
    rehearsal: float = Field(1.0, ge=0, le=100, description="How firmly a site keeps to the shared model's answers.")
    prefer: str | None = Field(None, description="What `bract predict` ranks first: a class, or low or high.")

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if any(low >= high for low, high in pairwise(self.cuts)):
            raise ValueError("the cuts in classes must rise.")
        if self.names and len(self.names) != (len(self.cuts) + 1) * bool(self.cuts):
            raise ValueError("names needs one name more than classes has cuts.")
        for option, names in (("classes", self.labels), *((f"categories.{k}", v) for k, v in self.categories.items())):
            if len({*map(class_key, names)}) < len(names) or (option != "classes" and not names):
                raise ValueError(f"{option} needs names that differ in more than letter case, '-', '_' and spaces.")
        if not (len(self.labels) != 1 and len(self.labels) <= MAX_CLASSES):
            raise ValueError(f"a classifier has 2 to {MAX_CLASSES} classes, not {len(self.labels)}.")
        if self.prefer and self.labels and self.preferred is None and "classes" in self.model_fields_set:
            raise ValueError(f"prefer is no class. {suggest(self.prefer, self.labels)}")
        if self.prefer and not self.labels and self.features and class_key(self.prefer) not in ("low", "high"):
            raise ValueError('prefer should be "low" or "high", since the target is a number.')
        if self.features:
            self._check_columns()
        return self

    def _check_columns(self) -> None:
        for name in self.categories.keys() - self.features:
            raise ValueError(f"categories has {name!r}, which features lacks. {suggest(name, self.features)}")
        if self.inputs > MAX_INPUTS:
            raise ValueError(
                f"the network would have {self.inputs} inputs, one for each number and each value of a text, "
                f"and takes {MAX_INPUTS}. Name fewer columns in features."
            )
        scaled = [*self.numbers, *([] if self.labels else [self.target])]
        for name in (name for name in scaled if self.ranges and name not in self.ranges):
            raise ValueError(f"ranges lacks {name!r}. Give every number's range, or none.")
        if not all(-1e30 <= low < high <= 1e30 for low, high in self.ranges.values()):
            raise ValueError("a range gives the lowest value, and then the highest.")

    def require_surveyed(self) -> None:
        if not self.features:
            raise BractError(
                "Task tabular lacks its columns, and only a simulation can see all sites' files.",
                "List them in task.features, and the values of any that is text in task.categories.",
            )

    @property
    def columns(self) -> list[str]:
        """The numbers, and then the texts."""
        return [*self.numbers, *self.texts]

    @property
    def numbers(self) -> list[str]:
        return [name for name in self.features if name not in self.categories]

    @property
    def texts(self) -> list[str]:
        return [name for name in self.features if name in self.categories]

    @property
    def inputs(self) -> int:
        return len(self.numbers) + sum(map(len, self.categories.values()))

    @property
    def cuts(self) -> list[float]:
        return [each for each in self.classes if not isinstance(each, str)]

    @property
    def labels(self) -> list[str]:
        """The classes' names. A regressor has none."""
        if not (cuts := self.cuts):
            return [*map(str, self.classes)]
        spans = [f"up to {cuts[0]}", *(f"{low} to {high}" for low, high in pairwise(cuts)), f"above {cuts[-1]}"]
        return self.names or _NAMES.get(len(spans), spans)

    @property
    def preferred(self) -> int | None:
        """The class that ranks first: by default the last."""
        ends = {"low": 0, "high": len(self.labels) - 1} if self.cuts else {}
        places = ends | {class_key(name): place for place, name in enumerate(self.labels)}
        return places.get(class_key(self.prefer)) if self.prefer else len(self.labels) - 1
