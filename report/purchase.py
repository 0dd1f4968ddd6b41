"""A purchase's folder: the model, its rules, the summary and the page."""

import statistics
import textwrap
from pathlib import Path
from typing import Literal

from ..market.model import Model
from ..market.requestor import Bought
from ..proto import files
from ..proto.confusion import Confusion
from ..proto.contract import Deal
from ..proto.schema import Frozen
from .classes import Classes
from .folder import REPORT, SUMMARY

RULES = "rules.txt"
_MOST_RULES = 30


class Sale(Frozen):
    rows: int
    fee: int
    bonus: int
    contribution: float
    """Its share of all providers'."""
    note: str


class Receipt(Frozen):
    """`summary.json`. Accuracies are on the evaluation set."""

    format: Literal[1] = 1
    purchase: str
    requestor: str
    accuracy_before: float
    accuracy_after: float
    mean_class_accuracy: float
    """Paper 4, eq 8: the mean of each class's accuracy against the rest, which flatters."""
    payments: dict[str, int]
    refund: int
    providers: dict[str, Sale]
    trees: int
    leaves: int
    seconds: float
    classes: Classes

    @property
    def advice(self) -> str:
        if self.accuracy_after >= self.accuracy_before:
            return ""
        return "That is worse than your rows alone give. Buy again without any provider that contributed nothing."

    @classmethod
    def of(cls, bought: Bought, seconds: float) -> "Receipt":
        deal, model, evaluation, found = bought.deal, bought.model, bought.evaluation, bought.appraisal
        settlement, whole = deal.due(), sum(found.contributions.values()) or 1
        answers = model.forest.predict(evaluation.answers)
        classes = Classes.of(Confusion.of(evaluation.labels.tolist(), answers.tolist(), model.brief.classes))
        sales = {
            name: Sale(
                rows=listing.rows,
                fee=settlement.fees[name],
                bonus=settlement.bonuses[name],
                contribution=found.contributions.get(name, 0) / whole,
                note=_note(deal, name),
            )
            for name, listing in deal.listings.items()
        }
        return cls(
            purchase=found.purchase,
            requestor=deal.requestor,
            accuracy_before=found.before / found.rows,
            accuracy_after=found.after / found.rows,
            mean_class_accuracy=statistics.fmean(each.accuracy or 0 for each in classes.figures.values()),
            payments=settlement.payments,
            refund=settlement.refund,
            providers=sales,
            trees=model.forest.trees,
            leaves=int((model.forest.asks < 0).sum()),
            seconds=seconds,
            classes=classes,
        )


def _note(deal: Deal, provider: str) -> str:
    if provider in deal.lapsed:
        return "It let the deadline pass, so its price was refunded."
    if objection := deal.objections.get(provider):
        return f"It objected that {objection.reason}."
    if not deal.agrees(provider):
        return "The two sides did not sign the same figures, so it got the price alone."
    return (
        ""
        if deal.appraisals[provider].contributions[provider]
        else "On this test file, its labels are not clearly above chance."
    )


def write(out: Path, receipt: Receipt, model: Model) -> None:
    """The summary comes last, so it marks a whole folder."""
    from . import charts  # matplotlib is slow to import
    from .templates import TEMPLATES

    def describe(node: int) -> tuple[str, list[int]]:
        forest, brief, rows = model.forest, model.brief, f"{model.counts[node].sum():,} rows"
        if (asked := forest.asks[node]) < 0:
            return f"{brief.classes[forest.votes[node].argmax()]:.18}\n{rows}", []
        question = brief.questions[asked]
        words = textwrap.fill(
            question.words(True) + f" or {len(question.also)} more" * bool(question.also), 18, max_lines=3
        )
        return f"{words}\n{rows}", [int(forest.children[node]) + yes for yes in (0, 1)]

    rules = model.rules
    page = TEMPLATES.get_template("purchase.html").render(
        receipt=receipt, tree=charts.tree_chart(describe), rules=rules[:_MOST_RULES]
    )
    files.write(out / files.TREES, model.to_bytes())
    files.write(out / RULES, "".join(f"{rule}\n" for rule in rules).encode())
    files.write(out / REPORT, page.encode())
    files.write(out / SUMMARY, f"{receipt.model_dump_json(indent=2)}\n".encode())
