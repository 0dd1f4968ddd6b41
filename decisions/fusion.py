"""Paper 2, eq 11, with weights that add up to 1, and the fitting of those weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..crypto.fixed import Floats
from .contents import Requirement, Rule

_ROUNDS = 2000
_PRIOR_CASES = 2
"""What the given weights count for beside the validation cases."""


def fit_weights(chances: Floats, speaks: Floats, prior: Floats) -> Floats:
    """The weights under which the right answers are likeliest, by minorisation-maximisation.

    `chances[case, source]` is what a source gave the right answer. `speaks` is 0 where the source dropped out.
    """
    weights, telling = prior, chances.any(axis=1)
    chances, speaks = chances[telling], speaks[telling]
    for _ in range(_ROUNDS):
        credit = weights * (chances / (chances @ weights)[:, None]).sum(axis=0) + _PRIOR_CASES * prior
        exposure = (speaks / (speaks @ weights)[:, None]).sum(axis=0) + _PRIOR_CASES
        before, weights = weights, credit / exposure / (credit / exposure).sum()
        if np.allclose(before, weights, rtol=0, atol=1e-8):
            break
    return weights


def matching(requirement: Requirement, facts: Mapping[str, str | float | None]) -> list[tuple[Rule, float]]:
    """The rules that hold, each with its share of the requirement's answer."""
    rules = [rule for rule in requirement.rules if all(test.holds(facts.get(name)) for name, test in rule.when.items())]
    total = sum(rule.weight for rule in rules)
    return [(rule, rule.weight / total) for rule in rules]


@dataclass(frozen=True)
class Weights:
    models: Floats
    rules: float
    requirements: Floats

    def in_case(self, matched: Floats) -> tuple[Floats, Floats]:
        """Each model's and each sub-requirement's weight, where only the `matched` ones have an answer."""
        speaking = self.requirements * matched
        rules = self.rules * bool(speaking.any())
        return (1 - rules) * self.models, rules * speaking / (speaking.sum() or 1)

    def refitted(self, by_models: Floats, by_requirements: Floats, matched: Floats) -> "Weights":
        """From what the fused models and each sub-requirement gave each case's right solution."""
        requirements = fit_weights(by_requirements, matched, self.requirements)
        ruled = matched.any(axis=1)
        by_rules = (by_requirements @ requirements)[ruled] / (matched @ requirements)[ruled]
        sides = np.stack([by_models[ruled], by_rules], axis=1)
        rules = fit_weights(sides, np.ones_like(sides), np.array([1 - self.rules, self.rules]))[1]
        return Weights(self.models, float(rules), requirements)
