"""The options of task `labelling`."""

from typing import Annotated

from pydantic import Field

from ...proto.config import Count
from ...proto.errors import BractError
from ..training import Classes, ColumnOptions

MAX_FEATURES = 256
_Columns = Annotated[list[str], Field(max_length=MAX_FEATURES)]


class LabellingOptions(ColumnOptions):
    """Recommend labels for a table's rows, of which only some have one."""

    target: str = Field("label", description="The column of labels. A row without one leaves it empty.")
    classes: Classes = Field(default_factory=list, description="In a simulation, by default all that the sites have.")
    features: _Columns = Field(default_factory=list, description="The columns of numbers. In a simulation, found.")
    categories: _Columns = Field(default_factory=list, description="The columns of text. In a simulation, found.")
    hidden: Count = Field(16, le=256)
    steps: Count = Field(80, description="A site's batches in a round.")
    batch_size: Count = Field(64, le=8192)
    learning_rate: float = Field(0.015, gt=0, description="At the start. It falls along a cosine.")
    weight_decay: float = Field(0.05, ge=0, description="Eq 10's L2 term.")
    noise: float = Field(0.1, ge=0, description="Added to numbers in training, in standard deviations.")
    unlabelled: float = Field(1.0, ge=0, description="The weight of eq 8's term for rows without a label.")
    smoothness: float = Field(1.0, ge=0, description="The weight of eq 10's Laplacian term.")
    labelled: float = Field(1.0, gt=0, le=1, description="For trials: the share of the labels that training may see.")
    validation: float = Field(0.2, ge=0, le=0.4)
    test: float = Field(0.1, ge=0, le=0.4)

    def require_surveyed(self) -> None:
        if not (self.classes and self.columns):
            raise BractError(
                "Task labelling lacks its classes or its columns, and only a simulation can see all sites' files.",
                "List every site's labels in task.classes, and the columns in task.features and task.categories.",
            )

    @property
    def columns(self) -> list[str]:
        return [*self.features, *self.categories]
