"""A folder of class folders, as people have them."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from torch import Tensor
from torch.utils.data import Dataset

from ...proto.errors import BractError, listed
from ..training import class_key
from .options import MAX_SIDE

MAX_BYTES = 2**34
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
"""Not all that Pillow has, since for some it runs another program."""
_SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS} | {".heic", ".heif"}
"""A phone's HEIC cannot be read, but must be named for that, and not pass as a stray."""
_PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}
Listing = list[tuple[Path, str]]
"""Each image's file, and its class."""


class Images(Dataset[tuple[Tensor, str]]):
    """Decoded once, and held as bytes at the model's size."""

    def __init__(self, listing: Listing, size: tuple[int, int]) -> None:
        if len(listing) * 3 * size[0] * size[1] > MAX_BYTES:
            raise BractError(
                f"{len(listing):,} images of {size[0]} by {size[1]} are over the limit of {MAX_BYTES // 2**30} GiB.",
                "Lower task.image_size, or give fewer images.",
            )
        self.imgs = self.samples = listing
        self._pixels = torch.empty(len(listing), *size, 3, dtype=torch.uint8)
        self.fingerprints: list[bytes | None] = [None] * len(listing)

        def read(index: int) -> None:
            with suppress(OSError):
                self._pixels[index], self.fingerprints[index] = read_image(listing[index][0], size)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list((pool.map if torch.get_num_threads() > 1 else map)(read, range(len(listing))))

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, str]:
        if self.fingerprints[index] is None:
            raise OSError("not an image")
        return self._pixels[index], self.samples[index][1]


def read_image(path: Path, size: tuple[int, int]) -> tuple[Tensor, bytes]:
    """Its pixels, upright and stretched to `size`, and a fingerprint that does not depend on that. Or `OSError`."""
    with _opened(path) as image:
        image.draft(None, (MAX_SIDE, MAX_SIDE))
        upright = _rgb(ImageOps.exif_transpose(image))
        digest = hashlib.sha256(f"{upright.width}x{upright.height}".encode() + upright.tobytes()).digest()
        return torch.from_numpy(np.array(upright.resize(size[::-1], Image.Resampling.BILINEAR))), digest


def size_of(path: Path) -> tuple[int, int]:
    """Height and width, upright. Or `OSError`."""
    with _opened(path) as image:
        return image.size if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else image.size[::-1]


def list_parts(folder: Path) -> tuple[Listing | None, Listing | None, Listing | None]:
    """Training, validation and test. Unless the folder has folders by those names, all is in the first."""
    with _browsing("Give a folder that has a folder of images for each class."):
        inner = _folders(folder)
        parts = [_PARTS.get(class_key(each.name)) for each in inner]
        if 0 in parts and _folders(inner[parts.index(0)]):
            if None in parts or len(set(parts)) < len(parts):
                raise BractError(
                    f"{folder} has the folders {listed(each.name for each in inner)}, which mix parts and classes.",
                    "Keep either one folder each for train, validation and test there, or only class folders.",
                )
            train, validation, test = (_listing(inner[parts.index(n)]) if n in parts else None for n in range(3))
            return train, validation, test
        return _listing(folder), None, None


def images_in(folder: Path) -> list[Path]:
    """At any depth. Hidden files and those of other kinds are strays, and do not count."""
    with _browsing("Check its permissions."):
        return _walk(folder)


def _walk(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = filter(_is_shown, folders)
        found += [Path(parent, name) for name in filter(_is_shown, names) if Path(name).suffix.lower() in _SUFFIXES]
    return sorted(found, key=str)


def _listing(folder: Path) -> Listing:
    inner = _folders(folder)
    listing = [(path, each.name) for each in inner for path in _walk(each)]
    if len(inner) == 1 and listing and all(path.parent != inner[0] for path, _ in listing) and _folders(inner[0])[1:]:
        raise BractError(
            f"{folder} has the one folder {inner[0].name}, which could be a class or hold the classes.",
            f"Give {inner[0]} itself, or move its images directly into it.",
        )
    if not listing and (
        strays := [each for each in sorted(folder.iterdir()) if each.is_file() and _is_shown(each.name)]
    ):
        raise BractError(
            f"{folder} has no image in a class folder, but has files such as {strays[0].name!r}.",
            "Put each image in a folder that is named for its class. For a site with no images, give an empty folder.",
        )
    return listing


def _folders(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if each.is_dir() and _is_shown(each.name))


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "__MACOSX", "@eaDir"))


def _raise(error: OSError) -> None:
    raise error


@contextmanager
def _browsing(remedy: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BractError(f"Cannot read the folder {error.filename}: {error.strerror}.", remedy) from None


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        if not path.is_file():  # a pipe would block
            raise FileNotFoundError("there is no such file")
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except OSError:
        raise
    except Exception as error:  # damage makes Pillow raise nearly any kind
        raise OSError(str(error)) from None


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        # Thermal cameras use a sliver of their 16 bits, and Pillow would clip it all to white.
        values = np.asarray(image, np.float64)
        low, high = np.nanmin(values), np.nanmax(values)
        image = Image.fromarray(np.nan_to_num((values - low) * (255 / ((high - low) or 1))).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
