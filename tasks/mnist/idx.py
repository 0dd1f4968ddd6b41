"""Reading MNIST's four IDX files."""

import gzip
import math
import re
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...proto.errors import BractError

SIDE, CLASSES = 28, 10
_MOST_IMAGES = 1_000_000
_REMEDY = "Give the folder with MNIST's four IDX files, such as train-images-idx3-ubyte.gz."


def read_part(folder: Path, part: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The images and labels of `train` or `t10k`."""
    images = _read(folder, f"{part}-images-idx3-ubyte", (SIDE, SIDE))
    labels = _read(folder, f"{part}-labels-idx1-ubyte", ())
    if len(images) != len(labels):
        raise BractError(f"{folder} has {len(images)} {part} images but {len(labels)} labels.", _REMEDY)
    if labels.max() >= CLASSES:
        raise BractError(f"{folder} has a {part} label {labels.max()}.", f"Number the classes 0 to {CLASSES - 1}.")
    return images, labels


def read_images(path: Path) -> NDArray[np.uint8]:
    """Those of one IDX file, or a folder's test images."""
    folder, name = (path, "t10k-images-idx3-ubyte") if path.is_dir() else (path.parent, path.name)
    return _read(folder, name, (SIDE, SIDE))


def _read(folder: Path, name: str, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Copies are named with a dot or a dash before `idx`, and are zipped or not."""
    pattern, path = re.compile("[-._]".join(map(re.escape, name.split("-"))) + r"(\.gz)?", re.IGNORECASE), folder
    try:
        if not (found := sorted(each for each in folder.iterdir() if pattern.fullmatch(each.name) and each.is_file())):
            raise BractError(f"{folder} has no {name}.", _REMEDY)
        path = found[0]
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            head = file.read(8 + 4 * len(shape))
            count = int.from_bytes(head[4:8])
            if head != b"".join(number.to_bytes(4) for number in (0x801 + len(shape), count, *shape)):
                raise BractError(f"{path} is not an IDX file of {'28 by 28 images' if shape else 'labels'}.", _REMEDY)
            if not 1 <= count <= _MOST_IMAGES:
                raise BractError(f"{path} has {count:,} items.", f"Give 1 to {_MOST_IMAGES:,}.")
            data = file.read((size := count * math.prod(shape)) + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BractError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.", _REMEDY) from None
    if len(data) != size:
        raise BractError(f"{path} does not hold the {count:,} items that it announces.", "Get the file again.")
    return np.frombuffer(data, np.uint8).reshape(count, *shape)
