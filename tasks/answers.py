"""A classifier's answers, as `bract predict` gives them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from torch import Tensor

from .metrics import named


def likeliest(scores: Tensor, classes: Sequence[str] = ()) -> pd.DataFrame:
    """For each row of scores: the likeliest class and the next, with their probabilities."""
    chances, places = (each.numpy(force=True) for each in scores.double().softmax(dim=1).topk(2))
    labels, chances = np.array(named(scores, classes), object)[places], chances.round(4)
    return pd.DataFrame(
        {"label": labels[:, 0], "confidence": chances[:, 0], "second": labels[:, 1], "second_confidence": chances[:, 1]}
    )
