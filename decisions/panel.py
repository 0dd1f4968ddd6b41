"""The models and the sub-requirements that have a say, and their weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..crypto.fixed import Floats
from ..proto.errors import BractError
from ..proto.schema import suggest
from ..tasks.split import Labels
from ..tasks.training import class_key
from .answer import Case, Fit, Solution
from .contents import CLASS, Rule
from .fusion import Weights, fit_weights, matching
from .knowledge import Knowledge
from .observations import SOLUTION, Observed, read_cases
from .voters import Voter


class Panel:
    def __init__(self, base: Knowledge, parts: Mapping[str, float], voters: Mapping[str, Voter]) -> None:
        self._contents, self._voters = base.contents, voters
        self._parts = {name: base.contents.requirements[name] for name in parts}
        self._classes, self._solutions = [*base.contents.classes], [*base.contents.solutions]
        self._suggested = np.array([self._vector(weights) for weights in base.contents.classes.values()])
        equal = np.full(len(voters), 1 / len(voters))
        self._weights = Weights(equal, base.contents.rules_weight, np.array([*parts.values()]))

    def votes(self, cases: Sequence[Observed]) -> tuple[Floats, dict[int, BractError]]:
        """By case, model and class; and by case, why a model could not see it."""
        votes, faults = zip(*(voter.vote(cases, self._classes) for voter in self._voters.values()), strict=True)
        return np.stack(votes, axis=1), {index: fault for each in faults for index, fault in each.items()}

    def fit(self, validation: Path | None) -> Fit:
        cases, votes, classes, solutions = self._validation(validation)
        accuracies, fused, known = {}, None, classes >= 0
        if known.any():
            right = votes[known, :, classes[known]]
            self._weights = replace(self._weights, models=fit_weights(right, np.ones_like(right), self._weights.models))
            accuracies = dict(
                zip(self._voters, (classes == votes.argmax(axis=2).T)[:, known].mean(axis=1), strict=True)
            )
            fused = ((self._weights.models @ votes).argmax(axis=1) == classes)[known].mean()
        if len(solved := np.flatnonzero(solutions >= 0)):
            right = np.array([(votes[index] @ self._suggested)[:, solutions[index]] for index in solved])
            if not known.any():
                models = fit_weights(right, np.ones_like(right), self._weights.models)
                self._weights = replace(self._weights, models=models)
            matches = [self._matches(cases[index], votes[index]) for index in solved]
            by_parts = [
                [sum(share * rule.suggest.get(self._solutions[solution], 0) for rule, share in part) for part in each]
                for each, solution in zip(matches, solutions[solved], strict=True)
            ]
            matched = np.array([[*map(bool, each)] for each in matches], float)
            self._weights = self._weights.refitted(right @ self._weights.models, np.array(by_parts, float), matched)
        return Fit(
            models=dict(zip(self._voters, self._weights.models, strict=True)),
            rules=self._weights.rules,
            requirements=dict(zip(self._parts, self._weights.requirements, strict=True)),
            classified=known.sum(),
            solved=len(solved),
            accuracies=accuracies,
            fused_accuracy=fused,
        )

    def decide(self, case: Observed, votes: Floats) -> Case:
        matches, chances = self._matches(case, votes), self._weights.models @ votes
        models, parts = self._weights.in_case(np.array([*map(bool, matches)], float))
        by_models = models[:, None] * (votes @ self._suggested)
        ruling = [(rule, weight * share) for part, weight in zip(matches, parts, strict=True) for rule, share in part]
        solutions = []
        for name, shares in zip(self._solutions, by_models.T, strict=True):
            rules = {rule.name: weight * rule.suggest[name] for rule, weight in ruling if name in rule.suggest}
            solutions.append(
                Solution(
                    name=name,
                    description=self._contents.solutions[name],
                    score=shares.sum() + sum(rules.values()),
                    models=dict(zip(self._voters, shares, strict=True)),
                    rules=rules,
                )
            )
        return Case(
            name=case.name,
            classes={self._classes[index]: chances[index] for index in np.argsort(-chances, kind="stable")},
            solutions=sorted(solutions, key=lambda solution: -solution.score),
            unmatched=[name for name, part in zip(self._parts, matches, strict=True) if not part],
        )

    def _matches(self, case: Observed, votes: Floats) -> list[list[tuple[Rule, float]]]:
        facts = case.facts | {CLASS: self._classes[(self._weights.models @ votes).argmax()]}
        return [matching(part, facts) for part in self._parts.values()]

    def _vector(self, weights: Mapping[str, float]) -> list[float]:
        return [weights.get(name, 0) for name in self._solutions]

    def _validation(self, path: Path | None) -> tuple[list[Observed], Floats, Labels, Labels]:
        """The cases and their votes, and the place of each one's right class and solution, or -1."""
        if path is None:
            return [], np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64)
        if path.is_dir():
            found = [voter.validation(path, self._classes) for voter in self._voters.values()]
            if not (common := [key for key in found[0] if all(key in each for each in found)]):
                raise BractError(f"The runs share no validation example in {path}.", "Give a CSV file of cases.")
            classes = _places([("", found[0][key][0]) for key in common], self._classes, CLASS)
            return [], np.array([[each[key][1] for each in found] for key in common]), classes, np.full(len(common), -1)
        cases = read_cases(path, {}, self._contents.observations)
        classes, solutions = (
            _places([(case.place, case.cells.get(column, "")) for case in cases], names, column)
            for column, names in ((CLASS, self._classes), (SOLUTION, self._solutions))
        )
        if max(classes.max(), solutions.max()) < 0:
            raise BractError(f"{path} does not say what was right.", f"Give it a column {CLASS!r} or {SOLUTION!r}.")
        votes, faults = self.votes(cases)
        if faults:
            raise faults[min(faults)]
        return cases, votes, classes, solutions


def _places(answers: Sequence[tuple[str, str]], names: Sequence[str], kind: str) -> Labels:
    """Each answer comes with where it stands."""
    places = {"": -1} | {class_key(name): index for index, name in enumerate(names)}
    for where, answer in (each for each in answers if class_key(each[1]) not in places):
        raise BractError(f"{where}: there is no {kind} {answer!r:.60}.", suggest(answer, names))
    return np.array([places[class_key(answer)] for _, answer in answers])
