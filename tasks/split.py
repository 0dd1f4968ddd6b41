"""Dealing one data set out to simulated sites."""

import numpy as np
from numpy.typing import NDArray

from ..proto.config import Split

Labels = NDArray[np.int64]


def deal(labels: Labels, split: Split, seed: int) -> dict[str, Labels]:
    """Each site's examples, shuffled. Sites get equally many, and as many as the scarcest class allows.

    Each site's mix of classes is drawn from a Dirichlet distribution with `split.dirichlet` for every class.
    """
    random = np.random.default_rng(seed)
    classes, counts = np.unique(labels, return_counts=True)
    if split.dirichlet is None:
        mixes = np.tile(counts / counts.sum(), (split.sites, 1))
    else:
        mixes = random.dirichlet(np.full(len(classes), split.dirichlet), split.sites)
    size = 1 / (mixes.sum(axis=0) / counts).max()
    ends = (mixes * size + 1e-9).astype(int).cumsum(axis=0)
    shares = [
        np.split(random.permutation(np.flatnonzero(labels == label)), cuts)
        for label, cuts in zip(classes, ends.T, strict=True)
    ]
    return {
        name: random.permutation(np.concatenate([each[index] for each in shares]))
        for index, name in enumerate(split.names)
    }
