"""Ways for a group to push the model in one direction, and not look it."""

import math

import numpy as np

from ...crypto.fixed import Floats, length
from .base import Scene


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-300)
    return scaled


def scattered(scene: Scene, push: Floats, norm: float) -> Floats:
    """Updates of about that norm whose mean is `push`: each has noise added, and the noise cancels in the sum."""
    noise = scene.random.standard_normal(scene.own.shape, np.float32).astype(float)
    return push + unit(noise - noise.mean(axis=0)) * math.sqrt(max(0, norm**2 - length(push) ** 2))


def shaped(scene: Scene, updates: Floats, direction: Floats) -> Floats:
    """`updates`, mirrored so that they lean as far to `direction` as they can with every inner product unchanged.

    The mirror is at right angles to the honest updates and the heading, so no product with or among them changes.
    """
    both = np.array([updates.mean(axis=0), direction])
    known = np.vstack([scene.honest / (scene.length or 1), scene.heading])
    free, aim = both - np.linalg.lstsq(known @ known.T, known @ both.T)[0].T @ known
    normal = unit(free - unit(aim) * length(free))
    return updates - 2 * np.outer(updates @ normal, normal)
