"""A trained model with its preprocessing, as a function of plain tensors that ONNX can hold."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

TEXTS = "texts"
"""The input that is strings in the file. The function gets each one's place in the vocabulary, or -1."""


@dataclass(frozen=True)
class Portable:
    model: nn.Module
    function: Callable[..., Tensor]
    """It takes the inputs by name, and gives a classifier's probabilities or else the `output`."""
    inputs: dict[str, Tensor]
    """An example of each, of two rows or more."""
    output: str = "value"
    classes: Sequence[str] = ()
    free: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The axes other than the rows that have any length, as far as the model allows."""
    vocabulary: Sequence[str] = ()
    about: dict[str, Any] = field(default_factory=dict)
    """What a caller must know, for the file's metadata."""


def of_table(
    model: nn.Module, answer: Callable[[Tensor], Tensor], numbers: list[str], codes: Mapping[str, Mapping[str, int]]
) -> Portable:
    """For a model whose rows are numbers and then each text's code. An unknown text is missing."""
    spelt = [
        {
            pad.format(spell(value)): code
            for pad in (" {}", "{} ", " {} ", "{}")
            for spell in (str.lower, str.upper, str.title, str.capitalize, str)
            for value, code in each.items()
        }
        for each in codes.values()
    ]
    vocabulary = sorted({value for each in spelt for value in each})
    table = torch.tensor([[each.get(value, math.nan) for each in spelt] for value in [*vocabulary, ""]]).double()

    def function(numbers: Tensor | None = None, texts: Tensor | None = None) -> Tensor:
        coded = None if texts is None else table.gather(0, texts.where(texts >= 0, len(vocabulary)))
        return answer(torch.cat([each for each in (numbers, coded) if each is not None], dim=1))

    inputs = {"numbers": torch.zeros(2, len(numbers)).double(), TEXTS: torch.zeros(2, len(codes)).long()}
    given = {name: example for name, example in inputs.items() if example.numel()}
    return Portable(model, function, given, vocabulary=vocabulary, about={"numbers": numbers, TEXTS: [*codes]})
