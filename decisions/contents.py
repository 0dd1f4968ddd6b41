"""What a knowledge base holds: solutions, requirements and rules. It is data, and nothing in it is run."""

from operator import ge, gt, le, lt
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..proto.schema import Options, Text
from ..tasks.training import class_key

CLASS = "class"
"""In a rule, the class that the models find likeliest."""
Kind = Literal["number", "text"] | list[Text]
"""Of an observation. A list is all that a text may be."""
YES, NO = ["yes", "1"], ["no", "0"]
_Number = Annotated[float, Field(strict=True)]


def text_key(text: str) -> str:
    """Texts are compared by this. A spreadsheet writes TRUE for yes."""
    key = class_key(text)
    return {"true": "yes", "false": "no"}.get(key, key)


def _as_weights(given: Any) -> Any:
    """One name, or a list of them, stands for equal weights."""
    names = [given] if isinstance(given, str) else given
    return dict.fromkeys(names, 1) if isinstance(names, list) and all(isinstance(n, str) for n in names) else given


def _as_kind(given: Any) -> Any:
    if isinstance(given, str) and given.lower() in ("number", "text"):
        return given.lower()
    if isinstance(given, list) and given and all(isinstance(each, str) for each in given):
        return given
    raise ValueError(f'it should be "number", "text" or a list like ["roof", "ground"], not {given!r:.60}.')


def _normalised(weights: dict[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    return {name: weight / total for name, weight in weights.items()}


_Weights = Annotated[
    dict[Text, Annotated[_Number, Field(gt=0, le=1e12)]],
    Field(min_length=1),
    BeforeValidator(_as_weights),
    AfterValidator(_normalised),
]


class Condition(Options):
    """On one observation. All that it sets must hold."""

    above: _Number | None = None
    at_least: _Number | None = None
    below: _Number | None = None
    at_most: _Number | None = None
    one_of: list[Text] | None = Field(None, min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, given: Any) -> Any:
        if isinstance(given, str) and given.lstrip().startswith(("<", ">", "=", "!")):
            raise ValueError(f"{given!r:.60} is a formula, and rules have none. Write one like {{ above = 20 }}.")
        if isinstance(given, list) and not all(isinstance(each, str) for each in given):
            raise ValueError("a list holds texts, in quotes. For a range, write one like { above = 0, below = 10 }.")
        if isinstance(given, bool):
            return {"one_of": YES if given else NO}
        if isinstance(given, int | float):
            return {"at_least": given, "at_most": given}
        texts = [given] if isinstance(given, str) else given
        return {"one_of": texts} if isinstance(texts, list) else given

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        lows, highs = (
            [b for b in two if b is not None] for two in ((self.above, self.at_least), (self.below, self.at_most))
        )
        if bool(lows or highs) == bool(self.one_of):
            raise ValueError("a condition has either limits (above, at_least, below, at_most) or one_of.")
        if lows and highs and not self.holds((max(lows) + min(highs)) / 2):
            raise ValueError("no number lies within these limits. Correct one of them.")
        return self

    def holds(self, value: str | float | None) -> bool:
        """Never for an observation that is missing."""
        if not isinstance(value, float):
            return value is not None and text_key(value) in map(text_key, self.one_of or ())
        limits = (self.above, gt), (self.at_least, ge), (self.below, lt), (self.at_most, le)
        return all(limit is None or compare(value, limit) for limit, compare in limits)


class Rule(Options):
    name: Text = Field(min_length=1)
    when: dict[Text, Condition] = Field(min_length=1)
    suggest: _Weights
    weight: _Number = Field(1.0, gt=0, le=1e12)
    """Beside the other rules of its requirement that match."""


class Requirement(Options):
    description: Text = ""
    parts: _Weights | None = None
    rules: list[Rule] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.parts and self.rules:
            raise ValueError("it has both parts and rules. Move the rules into a part of their own.")
        return self


class Contents(Options):
    format: Literal[1] = 1
    rules_weight: _Number = Field(0.5, gt=0, lt=1)
    solutions: dict[Text, Text] = Field(min_length=1)
    observations: dict[Text, Annotated[Kind, BeforeValidator(_as_kind)]] = Field(default_factory=dict)
    classes: dict[Text, _Weights]
    requirements: dict[Text, Requirement] = Field(min_length=1)
