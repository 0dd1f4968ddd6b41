"""Paper 5's table of classes (eqs 48-56), by the textbook definitions of one class against the rest."""

from collections import Counter
from collections.abc import Mapping
from typing import Self

from ..proto.confusion import Confusion
from ..proto.schema import Frozen


class ClassFigures(Frozen):
    """None where there is nothing to divide by, as for the precision of a class that is never the answer."""

    examples: int
    accuracy: float | None
    miss_rate: float | None
    recall: float | None
    selectivity: float | None
    precision: float | None
    false_omission_rate: float | None
    false_discovery_rate: float | None
    f0_5: float | None
    f1: float | None

    @classmethod
    def of(cls, hits: int, truths: int, answers: int, total: int) -> Self:
        misses, alarms = truths - hits, answers - hits
        rejections = total - truths - alarms
        return cls(
            examples=truths,
            accuracy=_share(hits + rejections, total),
            miss_rate=_share(misses, truths),
            recall=_share(hits, truths),
            selectivity=_share(rejections, rejections + alarms),
            precision=_share(hits, answers),
            false_omission_rate=_share(misses, misses + rejections),
            false_discovery_rate=_share(alarms, answers),
            f0_5=_share(1.25 * hits, 0.25 * truths + answers),
            f1=_share(2 * hits, truths + answers),
        )


class Classes(Frozen):
    """The final model on some test data."""

    figures: dict[str, ClassFigures]
    confusion: dict[str, dict[str, int]]
    """By true class and answer. A pair that never met is left out."""

    @classmethod
    def of(cls, *confusions: Confusion) -> Self:
        matrix = {name: Counter[str]() for each in confusions for name in each.classes}
        answers = Counter[str]()
        for truth, answer, count in (cell for each in confusions for cell in each.cells):
            matrix[truth][answer] += count
            answers[answer] += count
        total = answers.total()
        figures = {name: ClassFigures.of(row[name], row.total(), answers[name], total) for name, row in matrix.items()}
        return cls(figures=figures, confusion={name: dict(row) for name, row in matrix.items()})

    @classmethod
    def overall(cls, by_site: Mapping[str, Confusion]) -> Self | None:
        """Sites that were dealt one data set share its test part, which then counts once."""
        if not by_site:
            return None
        first, *rest = by_site.values()
        return cls.of(first) if all(each == first for each in rest) else cls.of(*by_site.values())


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
