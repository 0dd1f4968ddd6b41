"""The knowledge base: a TOML file of solutions, requirements and rules. It is data, and nothing in it is run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from operator import ge, gt, le, lt
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from ..proto.config import parse_toml
from ..proto.errors import BractError
from ..proto.files import read_text
from ..proto.places import Keys, line_of
from ..proto.records import Text
from ..proto.schema import Options, explain, suggest
from ..tasks.training import class_key

CLASS = "class"
"""In a rule, the class that the models find likeliest."""
Kind = Literal["number", "text"] | list[Text]
"""Of an observation. A list is all that a text may be."""
_YES, _NO = ["yes", "1"], ["no", "0"]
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
            return {"one_of": _YES if given else _NO}
        if isinstance(given, int | float):
            return {"at_least": given, "at_most": given}
        return (
            {"one_of": [given]} if isinstance(given, str) else {"one_of": given} if isinstance(given, list) else given
        )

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


@dataclass(frozen=True)
class Knowledge:
    path: Path
    text: str
    contents: Contents

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path, limit=2**20)
        try:
            knowledge = cls(path, text, Contents.model_validate(parse_toml(text, path)))
        except ValidationError as error:
            keys, reason = explain(error)
            raise _fault(path, text, keys, reason) from None
        knowledge._order()
        knowledge._check_names()
        return knowledge

    def split(self, requirement: str) -> dict[str, float]:
        """The sub-requirements that have no parts of their own, with weights that add up to 1."""
        requirements = self.contents.requirements
        if requirement not in requirements:
            raise BractError(f"{self.path} has no requirement {requirement!r:.60}.", suggest(requirement, requirements))
        weights = {requirement: 1.0}
        for name in reversed(self._order()):
            if name in weights and (parts := requirements[name].parts):
                whole = weights.pop(name)
                for part, share in parts.items():
                    weights[part] = weights.get(part, 0) + whole * share
        return weights

    def check_classes(self, known: Iterable[str]) -> None:
        """Against those that the models know."""
        names = {class_key(name): name for name in known}
        used: list[tuple[Keys, str]] = [(("classes", name), name) for name in self.contents.classes]
        for keys, rule in self._rules():
            if CLASS in rule.when:
                used += [((*keys, "when", CLASS), name) for name in rule.when[CLASS].one_of or ()]
        for keys, name in used:
            if class_key(name) not in names:
                raise self._fault(keys, f"no model knows a class {name!r}.", suggest(name, names.values()))
        for key in sorted(names.keys() - map(class_key, self.contents.classes)):
            raise self._fault(["classes"], f"it lacks the models' class {names[key]!r}.", "Say what that suggests.")

    def _check_names(self) -> None:
        contents = self.contents

        def require(keys: Keys, names: Iterable[str], kind: str, known: Iterable[str]) -> None:
            for name in (name for name in names if name not in known):
                raise self._fault((*keys, name), f"there is no {name!r} in [{kind}].", suggest(name, known))

        for table, names in (("classes", contents.classes), ("observations", [CLASS, *contents.observations])):
            counts = Counter(map(class_key, names))
            for name in (name for name in reversed([*names]) if counts[class_key(name)] > 1):
                raise self._fault((table, name), f"the name {name!r} is taken.", "Remove or rename it.")
        for name, suggested in contents.classes.items():
            require(("classes", name), suggested, "solutions", contents.solutions)
        parts = {part for requirement in contents.requirements.values() for part in requirement.parts or ()}
        for name, requirement in contents.requirements.items():
            # A misspelt header makes a new requirement, and its rule would never be asked.
            unused = requirement.rules and not (name in parts or requirement.description)
            if unused and parts:
                remedy = f"{suggest(name, parts)} If it stands alone, give it a description."
                raise self._fault(("requirements", name), "it has rules, but is no requirement's part.", remedy)
            require(("requirements", name, "parts"), requirement.parts or (), "requirements", contents.requirements)
        kinds: dict[str, Kind] = {CLASS: "text", **contents.observations}
        seen = set()
        for keys, rule in self._rules():
            if rule.name in seen:
                raise self._fault((*keys, "name"), f"another rule is called {rule.name!r}.", "Rename one.")
            seen.add(rule.name)
            require((*keys, "suggest"), rule.suggest, "solutions", contents.solutions)
            require((*keys, "when"), rule.when, "observations", kinds)
            for name, condition in rule.when.items():
                self._check_condition((*keys, "when", name), condition, kinds[name])

    def _check_condition(self, keys: Keys, condition: Condition, kind: Kind) -> None:
        if kind == "number" and condition.one_of:
            raise self._fault(
                keys, f"{keys[-1]!r} is a number, unlike this condition.", "Write one like { above = 20 }."
            )
        if kind != "number" and not condition.one_of:
            raise self._fault(keys, f"{keys[-1]!r} is a text, unlike this condition.", 'Write one like ["a", "b"].')
        if isinstance(kind, list) and not (condition.one_of in (_YES, _NO) and any(map(condition.holds, kind))):
            for value in (each for each in condition.one_of or () if text_key(each) not in map(text_key, kind)):
                raise self._fault(keys, f"{keys[-1]!r} is never {value!r}.", suggest(value, kind))

    def _order(self) -> list[str]:
        """Parts come before their requirement."""
        requirements = self.contents.requirements
        try:
            return [*TopologicalSorter({name: each.parts or () for name, each in requirements.items()}).static_order()]
        except CycleError as error:
            cycle = error.args[1][::-1]
            whole, part = cycle[-2:]
            words = f"a requirement cannot be a part of itself: {' > '.join(cycle):.300}."
            raise self._fault(("requirements", whole, "parts", part), words, "Remove one of those parts.") from None

    def _rules(self) -> Iterator[tuple[Keys, Rule]]:
        for name, requirement in self.contents.requirements.items():
            for index, rule in enumerate(requirement.rules):
                yield ("requirements", name, "rules", index), rule

    def _fault(self, keys: Keys, reason: str, remedy: str) -> BractError:
        return _fault(self.path, self.text, keys, reason, remedy)


def _fault(path: Path, text: str, keys: Keys, reason: str, remedy: str = "") -> BractError:
    name = ".".join(str(key + 1 if isinstance(key, int) else key) for key in keys)
    return BractError(f"{path}, line {line_of(text, keys)}{f', at {name:.200}' if name else ''}: {reason}", remedy)
