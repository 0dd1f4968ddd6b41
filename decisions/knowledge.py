"""Reading a knowledge base's TOML file, and finding its faults with their lines."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from ..proto.errors import BractError
from ..proto.places import Keys, line_of
from ..proto.schema import explain, suggest
from ..proto.settings import parse_toml
from ..proto.text import read_text
from ..tasks.training import class_key
from .contents import CLASS, NO, YES, Condition, Contents, Kind, Rule, text_key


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
        if isinstance(kind, list) and not (condition.one_of in (YES, NO) and any(map(condition.holds, kind))):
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
