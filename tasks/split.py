"""Dealing examples out: to simulated sites, and to training, validation and test."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..crypto.fixed import Floats
from ..proto.config import Split

Labels = NDArray[np.int64]
_BALANCINGS = 2000


def deal(labels: Labels, split: Split, seed: int) -> dict[str, Labels]:
    """Each site's examples, shuffled.

    Each site's mix of classes is drawn from a Dirichlet distribution with `split.dirichlet` for every class.
    """
    if not len(labels):
        return dict.fromkeys(split.names, labels)
    random = np.random.default_rng(seed)
    classes, counts = np.unique(labels, return_counts=True)
    sizes = np.array(split.sizes or [1] * split.sites, float)[:, None]
    if split.dirichlet is None:
        mixes = np.tile(counts / counts.sum(), (split.sites, 1))
    else:
        mixes = random.dirichlet(np.full(len(classes), split.dirichlet), split.sites)
    if split.trim:
        size = 1 / ((sizes * mixes).sum(axis=0) / counts).max()
        ends = (sizes * mixes * size + 1e-9).astype(int).cumsum(axis=0)
    else:
        # Each class rounds from its own start, or the same sites would get every rare class.
        ends = (_balanced(mixes, sizes, counts).cumsum(axis=0) + random.uniform(0.01, 0.99, len(classes))).astype(int)
    shares = [
        np.split(random.permutation(np.flatnonzero(labels == label)), cuts)
        for label, cuts in zip(classes, ends.T, strict=True)
    ]
    return {
        name: random.permutation(np.concatenate([each[index] for each in shares]))
        for index, name in enumerate(split.names)
    }


def _balanced(mixes: Floats, sizes: Floats, counts: Labels) -> Floats:
    """Examples by site and class: the mixes, scaled by turns until they fit both the sizes and the counts."""
    table = mixes + 1e-12
    for _ in range(_BALANCINGS):
        table *= sizes / table.sum(axis=1, keepdims=True).clip(1e-300)
        table *= counts / table.sum(axis=0)
        if np.allclose(table.sum(axis=1), sizes[:, 0] * counts.sum() / sizes.sum(), rtol=0, atol=0.1):
            break
    return table


def quantile_classes(values: Floats) -> Labels:
    """Numbers as ten classes, to deal them by."""
    return np.searchsorted(np.quantile(values, np.linspace(0.1, 0.9, 9)) if len(values) else [], values)


def repeat_by_nature(fingerprints: NDArray[Any]) -> bool:
    """Whether most rows are copies. How often each comes is then worth knowing, so it counts as a row of its own."""
    return 2 * len(pd.unique(fingerprints)) < len(fingerprints)


def part_of(fingerprints: Sequence[bytes], validation: float, test: float) -> Labels:
    """0 for training, 1 for validation and 2 for test.

    An input's content decides, so that its copies fall in the same part at every site and in every run.
    """
    return part_at(
        np.array([int.from_bytes(fingerprint[:8]) / 2**64 for fingerprint in fingerprints]), validation, test
    )


def part_at(draws: Floats, validation: float, test: float) -> Labels:
    """The same, for numbers that are spread evenly from 0 to 1."""
    return np.add(draws < test, draws < test + validation, dtype=np.int64)
