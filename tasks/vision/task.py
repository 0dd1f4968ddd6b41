"""A pretrained network, tuned on each site's images."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ...proto.errors import BractError
from ..base import Turn
from ..portable import Portable
from ..supervised import Classifier
from ..supervised.examples import Examples, Part
from ..supervised.source import Source
from ..training import class_names
from .augment import augment
from .images import Images, images_in, list_parts, read_image, size_of
from .network import build, frozen_layers
from .options import VisionOptions

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""ImageNet's, which the pretrained weights expect."""
_SURVEYED_IMAGES, _AT_ONCE = 200, 512
_LEAST_LENGTH, _MOST_LENGTH = 64, 224


class Vision(Classifier):
    options_type = VisionOptions
    options: VisionOptions
    site_options = ("weights", "mixed_precision")

    def model(self) -> nn.Module:
        self.options.require_surveyed()
        return build(self.options, self.home)

    def untrained(self) -> nn.Module:
        return build(self.options.model_copy(update={"weights": "none"}), self.home)

    def examples(self, path: Path) -> Any:
        return tuple(None if part is None else Images(part, self.options.image_size) for part in list_parts(path))

    def allows(self, input: Tensor, target: str) -> bool:
        """A blank frame shows a camera's fault, not the equipment."""
        pixels = input.numpy()
        return bool((pixels != pixels[0, 0]).any())

    def prepare(self, inputs: Tensor, *, training: bool) -> Tensor:
        images = inputs.permute(0, 3, 1, 2).float()
        images = augment(images, self.options) if training else images
        mean, deviation = (255 * images.new_tensor(values)[:, None, None] for values in (_MEAN, _DEVIATION))
        return ((images - mean) / deviation).contiguous(memory_format=torch.channels_last)

    def scales(self, model: nn.Module) -> dict[str, float]:
        frozen = {id(buffer) for layer in frozen_layers(model, self.options.frozen) for buffer in layer.buffers()}
        return {key: 0 for key, buffer in model.named_buffers() if id(buffer) in frozen}

    def train(self, model: nn.Module, data: Examples, turn: Turn) -> None:
        for layer in frozen_layers(model, self.options.frozen):
            layer.eval()
        super().train(model, data, turn)

    def observed(self, case: Mapping[str, str], folder: Path) -> Tensor:
        if not case.get("image"):
            raise BractError(
                "There is no image for task vision.", "Give an image, or a CSV file with a column `image`."
            )
        path = folder / Path(case["image"]).expanduser()
        try:
            pixels = read_image(path, self.options.image_size)[0]
        except OSError as error:
            reason = error.strerror or ("it is not an image" if path.is_file() else error)
            raise BractError(
                f"Cannot read {path}: {reason}.", "Give an image, or a CSV file that names images."
            ) from None
        if not self.allows(pixels, ""):
            raise BractError(f"{path} is blank.", "Take the picture again.")
        return pixels

    def predict(self, model: nn.Module, path: Path, device: torch.device) -> pd.DataFrame:
        """For an image, or each one in a folder. One that cannot be seen gets a note in place of a label."""
        files, answers, faults = images_in(path) if path.is_dir() else [path], [], {}
        for start in range(0, len(files), _AT_ONCE):
            seen = {}
            for row, file in enumerate(files[start : start + _AT_ONCE], start):
                try:
                    seen[row] = self.observed({"image": str(file)}, Path())
                except BractError as error:
                    faults[row] = error.cause
            if seen:
                outputs = self.outputs(model, Part.of_inputs(seen.values()), device)[0]
                answers.append(self._answers(outputs).set_axis([*seen]))
        if not answers:
            raise BractError(faults.get(0, f"{path} holds no image."), "Give an image, or a folder of images.")
        table = pd.DataFrame({"image": [*map(str, files)]}).join(pd.concat(answers))
        return table.assign(note=[faults.get(row, "") for row in table.index])

    def portable(self, model: nn.Module, path: Path | None) -> Portable:
        """It takes RGB images of any size."""

        def function(images: Tensor) -> Tensor:
            planes = images.permute(0, 3, 1, 2).float()
            sized = nn.functional.interpolate(planes, self.options.image_size, mode="bilinear", antialias=True).round()
            chances: Tensor = model(self.prepare(sized.permute(0, 2, 3, 1), training=False)).softmax(dim=1)
            return chances

        example = {"images": torch.zeros(2, 37, 41, 3, dtype=torch.uint8)}
        return Portable(model, function, example, classes=self.classes, free={"images": (1, 2)})

    def survey(self, paths: Sequence[Path]) -> dict[str, Any]:
        """The images' usual shape, with its longer side brought to between 64 and 224."""
        listing = [each for path in paths for part in list_parts(path) for each in part or ()]
        if len(classes := self.classes or class_names(name for _, name in listing)) < 2:
            raise BractError(
                f"The sites have images of {f'the one class {classes[0]!r}' if classes else 'no class'}.",
                "Give each site a folder that has a folder of images for each class.",
            )
        sizes = []
        for path, _ in listing[:: len(listing) // _SURVEYED_IMAGES + 1]:
            with suppress(OSError):
                sizes.append(size_of(path))
        usual = np.median(sizes or [(_MOST_LENGTH, _MOST_LENGTH)], axis=0)
        size = usual * np.clip(usual.max(), _LEAST_LENGTH, _MOST_LENGTH) / usual.max()
        return {"classes": classes, "image_size": [max(32, 8 * round(side / 8)) for side in size]}

    def _fingerprint(self, source: Source, index: int, inputs: list[Any]) -> bytes:
        digest: bytes = source.dataset.fingerprints[index]
        return digest
