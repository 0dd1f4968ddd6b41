"""The options of task `vision`."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ...proto.config import Count
from ...proto.errors import BractError
from ..training import ClassifierOptions

MAX_SIDE = 512
Backbone = Literal["resnet18", "resnet50", "vgg19"]
_Side = Annotated[int, Field(strict=True, ge=32, le=MAX_SIDE)]
_Name = BeforeValidator(lambda name: re.sub(r"[-_ ]", "", str(name).lower()))
_Square = BeforeValidator(lambda size: (size, size) if isinstance(size, int) else size)


class VisionOptions(ClassifierOptions):
    """Classify images, from a folder of class folders."""

    surveyed: ClassVar[tuple[str, ...]] = ("classes", "image_size")

    backbone: Annotated[Backbone, _Name] = "resnet18"
    weights: str | None = Field(None, description='A hub name, a file, or "none". Default: timm\'s, from ImageNet.')
    image_size: Annotated[tuple[_Side, _Side], _Square] = Field((224, 224), description="Height and width.")
    layers: Count | None = Field(None, le=5, description="How many of the five to use. Default: 4 for small images.")
    frozen: int = Field(0, strict=True, ge=0, le=5, description="How many of the first are not trained.")
    crop: float = Field(0.1, ge=0, le=0.9, description="The most that is cut from a side, as a share.")
    rotate: float = Field(3.0, ge=0, le=180, description="The most degrees.")
    flip: Literal["both", "horizontal", "vertical", "none"] = "both"
    batch_size: Count = Field(32, le=2**20)
    learning_rate: float = Field(0.001, gt=0, description="At the start. It falls along a cosine.")
    weight_decay: float = Field(0.15, ge=0)
    smoothing: float = Field(0.1, ge=0, lt=1, description="Label smoothing.")
    momentum: Annotated[float, Field(ge=0, lt=1)] | Literal["auto"] = Field("auto", description="Between rounds.")
    mixed_precision: bool = True

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.frozen and self.weights == "none":
            raise ValueError("frozen layers need pretrained weights. Set frozen = 0, or give weights.")
        if self.frozen > self.depth:
            raise ValueError(f"frozen is more than the {self.depth} layers in use. Lower it, or raise layers.")
        return self

    def require_surveyed(self) -> None:
        if not self.classes:
            raise BractError(
                "Task vision has no classes, and only `bract simulate` and the arena can see all sites' folders.",
                'List every site\'s classes in task.classes, such as ["cracked", "sound"].',
            )

    @property
    def depth(self) -> int:
        """Of a small image the fifth layer sees only a few pixels, yet it has three quarters of the parameters."""
        return self.layers or (5 if min(self.image_size) > 64 else 4)
