"""The figures that tasks have in common."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

from ..proto.confusion import Confusion


def classification(scores: Tensor, labels: Tensor) -> dict[str, float]:
    """`macro_f1` is the mean over the classes that occur, in truth or in the answers."""
    classes = scores.shape[1]
    pairs = labels * classes + scores.argmax(dim=1)
    hits = pairs.bincount(minlength=classes**2).view(classes, classes).double()
    f1 = 2 * hits.diagonal() / (hits.sum(dim=0) + hits.sum(dim=1))
    return {"accuracy": float(hits.trace() / hits.sum()), "macro_f1": float(f1.nanmean())}


def confusion(scores: Tensor, labels: Tensor, classes: Sequence[str] = ()) -> Confusion:
    return Confusion.of(labels.tolist(), scores.argmax(dim=1).tolist(), named(scores, classes))


def named(scores: Tensor, classes: Sequence[str]) -> list[str]:
    """A name for each score. A class without one goes by its number."""
    return [*classes, *map(str, range(len(classes), scores.shape[1]))]


def brier(chances: Tensor, labels: Tensor) -> float:
    """The Brier score, over that of guessing. Unlike the cross-entropy, a few labels cannot make it leap."""
    misses = chances - functional.one_hot(labels, classes := chances.shape[1])
    return float(misses.square().sum(dim=1).mean()) / (1 - 1 / classes)


def regression(outputs: Tensor, targets: Tensor) -> dict[str, float]:
    errors = outputs.reshape(targets.shape) - targets
    squared, scatter = errors.square().mean(), (targets - targets.mean(dim=0)).square().mean()
    return {"mae": float(errors.abs().mean()), "rmse": float(squared.sqrt()), "r2": float(1 - squared / scatter)}


def relative_rmse(outputs: Tensor, targets: Tensor) -> float:
    """In standard deviations of the targets."""
    spread = float((targets - targets.mean(dim=0)).square().mean().sqrt())
    return regression(outputs, targets)["rmse"] / (spread or float(targets.abs().mean()) or 1)
