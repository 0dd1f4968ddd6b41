"""What `decide` returns."""

from typing import Literal

from ..proto.schema import Frozen


class Solution(Frozen):
    name: str
    description: str
    score: float
    """A case's scores add up to 1."""
    models: dict[str, float]
    rules: dict[str, float]
    """Each model's and each rule's share. Together they add up to the score."""


class Case(Frozen):
    name: str
    classes: dict[str, float]
    """The models' fused probability of each class, the likeliest first."""
    solutions: list[Solution]
    """The best first."""
    unmatched: list[str]
    """The sub-requirements that no rule spoke to. Their answer is 0."""


class Fit(Frozen):
    """The fusion weights, and what they rest on."""

    models: dict[str, float]
    rules: float
    """The rules' weight against the models', in a case where some match."""
    requirements: dict[str, float]
    """Each sub-requirement's weight among those with rules."""
    classified: int = 0
    """How many validation cases the models' weights were fitted on. With none, they are equal."""
    solved: int = 0
    """How many the other weights were fitted on. With none, they are the knowledge base's."""
    accuracies: dict[str, float]
    fused_accuracy: float | None
    """On those validation cases."""


class Answer(Frozen):
    format: Literal[1] = 1
    requirement: str
    fit: Fit
    cases: list[Case]
    skipped: list[str]
    """For each case that a model could not see, such as an unreadable image: where it stands, and why."""
    unobserved: list[str]
    """The observations that rules ask for, and that were not given."""
