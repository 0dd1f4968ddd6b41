"""Binning: a table's columns as questions with the answer yes or no. A tree splits by one at a time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import xlogy

from ..crypto.fixed import Floats
from ..proto.errors import BractError, listed
from ..proto.schema import Frozen, Tally
from .sheet import Sheet
from .tally import Answers, Whole

MOST_QUESTIONS = 4096
_BUDGET, _MOST_EDGES, _MOST_VALUES, _TRIED = 1024, 32, 50, 64
_GROUP, _COMPARED_ROWS = 8, 10_000


class Question(Frozen):
    """Whether a column is above a number or equals a text; with neither, whether it is missing."""

    column: str
    above: float | None = None
    equals: str | None = None
    also: list[Tally] = Field(default_factory=list, max_length=_GROUP)
    """The places of plain questions. With any, this one's answer is yes if one of theirs is, too."""

    def words(self, yes: bool, questions: Sequence["Question"] = ()) -> str:
        if self.also and questions:
            each = [question.words(yes) for question in (self, *(questions[place] for place in self.also))]
            return f"({(' OR ' if yes else ' AND ').join(each)})"
        if self.above is not None:
            return f"{self.column} {'>' if yes else '<='} {self.above:.10g}"
        return f"{self.column} is {'' if yes else 'not '}{'missing' if self.equals is None else repr(self.equals)}"


def questions_of(sheet: Sheet, labels: Whole, trees: int = 1) -> list[Question]:
    """From the requestor's rows alone. A table of few columns gets more edges for each."""
    columns = {name: values for name, values in sheet.columns.items() if name not in sheet.idle}
    edges, found = min(_MOST_EDGES, max(1, _BUDGET // max(1, len(columns)))), list[Question]()
    for name, values in columns.items():
        if values.dtype == object:
            common = [str(value) for value in pd.Series(values).value_counts().index[:_MOST_VALUES]]
            found += [Question(column=name, equals=value or None) for value in sorted(common)]
            continue
        known = np.isfinite(numbers := np.asarray(values, float))
        found += [Question(column=name, above=edge) for edge in _edges(numbers[known], labels[known], edges)]
        found += [Question(column=name)] * bool(known.any() and not known.all())
    if not 0 < len(found) <= MOST_QUESTIONS:
        raise BractError(
            f"The columns of {sheet.path} give {len(found):,} ways to split, and a tree takes 1 to {MOST_QUESTIONS:,}.",
            "Give it fewer columns of text." if found else "Give it a column whose values differ.",
        )
    return found + _groups(sheet, found) if edges == trees == 1 and 2 * len(found) <= MOST_QUESTIONS else found


def _groups(sheet: Sheet, plain: list[Question]) -> list[Question]:
    """Each question, or any of those that go most with it. In a table this wide, one column seldom tells much.

    A forest does better without these, since they make its trees alike.
    """
    answers = answers_of(sheet, plain)[:: 1 + len(sheet.labels) // (_COMPARED_ROWS + 1)].astype(np.float32)
    shares, together = answers.mean(axis=0, dtype=float), (answers.T @ answers).astype(float) / len(answers)
    spreads = np.sqrt(shares * (1 - shares)).clip(1e-9)
    likeness = (together - np.outer(shares, shares)) / np.outer(spreads, spreads) - 3 * np.eye(len(plain))
    nearest = np.argsort(-likeness, axis=1, kind="stable")[:, :_GROUP]
    return [
        question.model_copy(update={"also": sorted(near.tolist())})
        for question, near in zip(plain, nearest, strict=True)
    ]


def _edges(values: Floats, labels: Whole, count: int) -> list[float]:
    """The one that tells most about the labels, and others at even quantiles. Each lies between two values."""
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) <= count + 1:
        picks = np.arange(len(distinct) - 1)
    else:
        classes = labels.max() + 1
        below = np.bincount(places * classes + labels, minlength=len(distinct) * classes).reshape(-1, classes).cumsum(0)
        sizes = below.sum(axis=1)

        def quantiles(how_many: int) -> Whole:
            return np.searchsorted(sizes, np.linspace(0, len(values), how_many + 2)[1:-1]).clip(max=len(distinct) - 2)

        sides = np.stack([low := below[tried := quantiles(_TRIED)], below[-1] - low])
        purity = (xlogy(sides, sides).sum(axis=2) - xlogy(sides.sum(axis=2), sides.sum(axis=2))).sum(axis=0)
        picks = np.unique([tried[purity.argmax()], *quantiles(count - 1)])
    return [*map(float, (distinct[picks] + distinct[picks + 1]) / 2)]


def answers_of(sheet: Sheet, questions: Sequence[Question]) -> Answers:
    """A missing value is above nothing, and equals nothing."""
    if lacking := sorted({each.column for each in questions} - sheet.columns.keys()):
        raise BractError(f"{sheet.path} lacks the columns {listed(map(repr, lacking))}.", "Add them.")
    answers = np.zeros((len(questions), len(sheet.labels)), np.uint8)
    for row, question in zip(answers, questions, strict=True):
        is_text = (values := sheet.columns[question.column]).dtype == object
        if question.above is None:
            row[:] = values == (question.equals or "") if is_text else pd.isna(values) & (question.equals is None)
        elif is_text:
            raise BractError(f"{sheet.path} has text in {question.column!r}, a column of numbers.", "Correct it.")
        else:
            row[:] = values > question.above
    joined = [answers[[place, *question.also]].max(axis=0) for place, question in enumerate(questions)]
    return np.ascontiguousarray(np.array(joined).T)
