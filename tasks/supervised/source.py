"""A data set or a data loader as its user gave it, and what an example's inputs hold."""

import hashlib
import io
import pickle
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor
from torch.utils import data

from ...crypto.fixed import Floats
from ...proto.errors import BractError

_SETTINGS = ("collate_fn", "num_workers", "worker_init_fn", "multiprocessing_context")


@dataclass(frozen=True, eq=False)
class Source:
    dataset: Any
    indices: Sequence[int]
    batch_size: int | None = None
    chances: Floats | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """For a data loader like the user's."""
    means: dict[tuple[int, ...], Floats] = field(default_factory=dict)
    """What a missing value becomes, by the shape of its array."""

    @classmethod
    def of(cls, given: object) -> Self:
        dataset: Any = given.dataset if isinstance(given, data.DataLoader) else given
        if isinstance(dataset, data.IterableDataset | str | Mapping) or not hasattr(dataset, "__len__"):
            raise BractError(
                f"The task's `examples` gave a {type(dataset).__name__}, which has no numbered examples.",
                "Return a DataLoader, a Dataset with a length, or a list of (input, target) pairs.",
            )
        everything = range(len(dataset))
        if not isinstance(given, data.DataLoader):
            return cls(dataset, everything)
        if given.batch_size is None:
            raise BractError(
                "The task's data loader makes its own batches.", "Give it a batch_size, or return its dataset."
            )
        sampler, settings = given.sampler, {name: getattr(given, name) for name in _SETTINGS}
        if isinstance(sampler, data.WeightedRandomSampler):
            return cls(
                dataset, everything, given.batch_size, (sampler.weights / sampler.weights.mean()).numpy(), settings
            )
        indices = everything if isinstance(sampler, data.RandomSampler) else sorted({*map(int, sampler)})
        return cls(dataset, indices, given.batch_size, None, settings)

    def example(self, index: int) -> tuple[list[Any], Any]:
        """Its inputs, and its target."""
        if not (isinstance(example := self.dataset[index], tuple | list) and len(example) > 1):
            raise BractError(
                f"Example {index} of the task's data is a {type(example).__name__}, not a pair.",
                "Make each example (input, target). The input may be a dict of the model's arguments.",
            )
        return list(example[:-1]), example[-1]

    def origin(self, index: int) -> tuple[Any, int]:
        """The data set that an example is from, beneath any subset or concatenation, and its index there."""
        dataset = self.dataset
        while isinstance(dataset, data.Subset | data.ConcatDataset):
            if isinstance(outer := dataset, data.Subset):
                dataset, index = outer.dataset, int(outer.indices[index])
            else:
                which = bisect_right(outer.cumulative_sizes, index)
                dataset, index = outer.datasets[which], index - [0, *outer.cumulative_sizes][which]
        return dataset, index

    def name(self, index: int) -> str:
        """torchvision's folders know an example's file."""
        dataset, place = self.origin(index)
        return str(dataset.samples[place][0]) if hasattr(dataset, "imgs") else f"example {index}"


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` applied to all that its lists and dicts hold."""
    if isinstance(value, Mapping):
        return {key: mapped(each, change) for key, each in value.items()}
    return [mapped(each, change) for each in value] if isinstance(value, list | tuple) else change(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(value, found.append)
    return found


def _numbers(leaf: Any) -> Any:
    """A tensor or an image as an array."""
    if isinstance(leaf, Tensor):
        return (leaf.float() if leaf.dtype == torch.bfloat16 else leaf).to_dense().numpy(force=True)
    return np.asarray(leaf) if isinstance(leaf, Image | float | np.generic) else leaf


class _Flattener(pickle.Pickler):
    """Any value as bytes to hash, which nothing reads back. A tensor's own pickle would tell where it lies."""

    def persistent_id(self, obj: Any) -> Any:
        if not isinstance(array := _numbers(obj), np.ndarray):
            return None
        return f"{array.shape}", array.tolist() if array.dtype.hasobject else array.tobytes()


def fingerprint(value: Any) -> bytes:
    flattener = _Flattener(file := io.BytesIO(), protocol=4)
    flattener.fast = True  # else equal values differ by which of their parts are one object
    flattener.dump(value)
    return hashlib.sha256(file.getbuffer()).digest()


def float_arrays(value: Any) -> Iterator[Floats]:
    return (leaf for leaf in map(_numbers, leaves(value)) if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f")


def count_missing(value: Any) -> int:
    return sum(array.size - int(np.isfinite(array).sum()) for array in float_arrays(value))


def fill(example: Sequence[Any], means: Mapping[tuple[int, ...], Floats]) -> list[Any]:
    def filled(leaf: Any) -> Any:
        if not count_missing(leaf):
            return leaf
        array = _numbers(leaf)
        array = np.where(np.isfinite(array), array, means.get(array.shape, 0)).astype(array.dtype)
        return torch.from_numpy(array).to(leaf.dtype) if isinstance(leaf, Tensor) else array[()]

    return [mapped(each, filled) for each in example]
