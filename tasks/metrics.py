"""The figures that tasks have in common."""

from torch import Tensor


def classification(scores: Tensor, labels: Tensor) -> dict[str, float]:
    """`macro_f1` is the mean over the classes that occur, in truth or in the answers."""
    classes = scores.shape[1]
    pairs = labels * classes + scores.argmax(dim=1)
    hits = pairs.bincount(minlength=classes**2).view(classes, classes).double()
    f1 = 2 * hits.diagonal() / (hits.sum(dim=0) + hits.sum(dim=1))
    return {"accuracy": float(hits.trace() / hits.sum()), "macro_f1": float(f1.nanmean())}
