"""What a reader wants to know of a run at a glance."""

import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from jinja2.filters import do_filesizeformat

from ..proto.errors import listed
from .summary import RoundSummary, SiteSummary, Summary

Tone = Literal["good", "bad", "plain"]
_LITTLE = 0.1
"""Of an even share."""
_OFTEN = 0.25
"""Of a site's rounds."""
_EVEN = 0.5
"""In points of accuracy, or percent of the error."""
_MOST_NAMED, _MOST_EXPLAINED = 4, 2
_PENDING = "The sites test the model when the run has ended."


@dataclass(frozen=True)
class Answer:
    question: str
    answer: str
    details: list[str]
    tone: Tone = "plain"


def answers(summary: Summary, rounds: list[RoundSummary], audited: str) -> list[Answer]:
    """`audited` is the audit's finding. A ledger that fails its audit gets no report."""
    verified: tuple[str, Tone] = ("So far", "plain") if summary.status == "unfinished" else ("Yes", "good")
    return [
        Answer("Is the model better than the baseline?", *_against_baseline(summary)),
        Answer("Did joining help?", *_against_alone(summary)),
        Answer("Who was distrusted, and why?", *_distrusted(rounds)),
        Answer("What did it cost?", *_cost(summary)),
        Answer("Does the ledger verify?", verified[0], [audited], verified[1]),
    ]


def _against_baseline(summary: Summary) -> tuple[str, list[str], Tone]:
    if summary.status == "unfinished":
        return "Not known yet", [_PENDING], "plain"
    found = {name: pair for name, site in summary.sites.items() if (pair := _errors(site))}
    if not found:
        is_classifier = any("accuracy" in site.metrics for site in summary.sites.values())
        why = "That shows a site's classes, so only its own report says." if is_classifier else "The task reports none."
        return "Not known here", [why], "plain"
    ratios = {name: ratio for name, (ratio, _, _) in found.items()}
    (_, error, baseline), usual = next(iter(found.values())), statistics.median(ratios.values())
    detail = f"Its {error} is {abs(1 - usual):.0%} {'below' if usual < 1 else 'above'} that of {baseline}"
    behind = [name for name, ratio in ratios.items() if ratio >= 1]
    answer, tone = _tally([*ratios], behind)
    return answer, [f"{detail}{', at the median site' * (len(ratios) > 1)}.", *_except([*ratios], behind)], tone


def _errors(site: SiteSummary) -> tuple[float, str, str] | None:
    """The model's error over the baseline's, what kind of error that is, and what the baseline is."""
    metrics = site.metrics
    for own, other, baseline in (
        ("mae", "naive_mae", "repeating yesterday or last week"),
        ("ade", "constant_velocity_ade", "keeping a constant velocity"),
    ):
        if own in metrics and other in metrics:
            return (metrics[own] / metrics[other] if metrics[other] else 1), own.upper(), baseline
    if site.classes and "accuracy" in metrics:
        counts = [each.examples for each in site.classes.figures.values()]
        wrong = 1 - max(counts) / max(1, sum(counts))
        return ((1 - metrics["accuracy"]) / wrong if wrong else 1), "error rate", "always giving the commonest class"
    return (max(0, 1 - metrics["r2"]) ** 0.5, "RMSE", "always giving the mean") if "r2" in metrics else None


def _against_alone(summary: Summary) -> tuple[str, list[str], Tone]:
    if summary.status == "unfinished":
        return "Not known yet", [_PENDING], "plain"
    if not (baselines := summary.baselines):
        how = "That takes training alone too: simulate with --baselines, or at a site run bract report with --data."
        return "Not measured", [how], "plain"
    if not (gains := baselines.gains(summary.metrics)):
        return "Not known", [baselines.verdict(summary.metrics)], "plain"
    usual, behind = statistics.median(gains.values()), [site for site, gain in gains.items() if gain <= 0]
    where = "the median site" if len(gains) > 1 else next(iter(gains))
    metric = baselines.metric.upper() if len(baselines.metric) < 5 else baselines.metric
    detail = f"At {where}, the {metric} is {baselines.amount(usual)} {'better' if usual > 0 else 'worse'}"
    answer, tone = _tally([*gains], behind)
    if max(map(abs, gains.values())) < _EVEN:
        answer, tone = "About the same", "plain"
    return answer, [f"{detail} than by training alone.", *_except([*gains], behind)], tone


def _tally(sites: list[str], behind: list[str]) -> tuple[str, Tone]:
    if not behind:
        return f"Yes, at all {len(sites)} sites" if sites[1:] else "Yes", "good"
    if behind == sites:
        return "No", "bad"
    return f"At {len(sites) - len(behind)} of {len(sites)} sites", "plain"


def _except(sites: list[str], behind: list[str]) -> list[str]:
    return [f"It is no better at {listed(behind, _MOST_NAMED)}."] if behind and behind != sites else []


def _distrusted(rounds: list[RoundSummary]) -> tuple[str, list[str], Tone]:
    heard, slighted = Counter[str](), dict[str, list[RoundSummary]]()
    for round in rounds:
        present = [site for site in round.weights if site not in round.absent]
        heard.update(present)
        for site in present:
            opened = any(round.weights.values())
            if round.weights[site] < _LITTLE / len(present) if opened else site in round.notes:
                slighted.setdefault(site, []).append(round)
    often = [site for site in slighted if len(slighted[site]) >= max(_OFTEN * heard[site], min(2, heard[site]))]
    often.sort(key=lambda site: -len(slighted[site]))
    details = [
        f"{site} had little or no weight in {len(slighted[site]):,} of {heard[site]:,} rounds. "
        + slighted[site][-1].reasons.get(site, "")
        for site in often[:_MOST_EXPLAINED]
    ]
    if often[_MOST_EXPLAINED:]:
        details.append(f"So had {listed(often[_MOST_EXPLAINED:], _MOST_NAMED)}.")
    if seldom := [site for site in slighted if site not in often]:
        count = len({round.round for site in seldom for round in slighted[site]})
        details.append(f"{listed(seldom, _MOST_NAMED)} had little or no weight in {count:,} round{'s' * (count > 1)}.")
    if often:
        return f"{len(often)} sites" if often[_MOST_EXPLAINED:] else listed(often), details, "bad"
    return "Nobody for long" if seldom else "Nobody", details or ["Every site counted in each of its rounds."], "good"


def _cost(summary: Summary) -> tuple[str, list[str], Tone]:
    seconds, up, down = summary.seconds, summary.bytes_up, summary.bytes_down
    unit, length = ("s", 1) if seconds < 180 else ("min", 60) if seconds < 36_000 else ("h", 3600)
    details = [f"{do_filesizeformat(up)} went up and {do_filesizeformat(down)} down, in {summary.rounds:,} rounds."]
    if summary.rounds:
        each = do_filesizeformat((up + down) / summary.rounds / len(summary.sites))
        details.append(f"A round took {seconds / summary.rounds:,.1f} s, and {each} a site.")
    return f"{seconds / length:.0f} {unit} and {do_filesizeformat(up + down)}", details, "plain"
