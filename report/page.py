"""`report.html`: one file that loads nothing else and runs no script."""

from datetime import UTC, datetime
from itertools import groupby, pairwise

from ..ledger.log import Log
from ..proto.errors import listed
from ..proto.preview import Preview
from . import charts
from .answers import answers
from .summary import RoundSummary, Summary, figure
from .templates import TEMPLATES
from .timeline import spells

_MOST_PREVIEWS, _MOST_CHARTED, _LAST_ROUNDS, _MOST_NOTES = 12, 50, 30, 100


def render(
    log: Log,
    summary: Summary,
    rounds: list[RoundSummary],
    previews: dict[str, Preview],
    audited: str,
    *,
    reloads: bool = False,
) -> str:
    """The page. `audited` is the audit's finding in a sentence, and a page that `reloads` is of a run under way."""
    sites, recent = list(summary.sites), rounds[-_LAST_ROUNDS:]
    lightest = {*sorted(sites, key=lambda site: summary.sites[site].weight)[:_MOST_CHARTED]}
    charted = [site for site in sites if site in lightest]
    timed = [spell for spell in spells(log, _LAST_ROUNDS) if spell.site in lightest]
    blocks = [*zip(log.checkpoints, log.cosignatures, log.witnesses, strict=False)][-_LAST_ROUNDS - 1 :]
    return str(
        TEMPLATES.get_template("page.html").render(
            terms=log.charter.terms,
            summary=summary,
            reloads=reloads,
            figure=figure,
            answers=answers(summary, rounds, audited),
            rounds=rounds,
            recent=[(round, _grouped(round)) for round in reversed(recent)],
            notes=_notes(rounds),
            most_notes=_MOST_NOTES,
            most_shown=_MOST_PREVIEWS,
            code_changes=log.transcript.codes[1:],
            amendments=[
                (new.fingerprint, new.changes_from(old)) for old, new in pairwise(log.transcript.membership.charters)
            ],
            metrics=list(dict.fromkeys(name for site in summary.sites.values() for name in site.metrics)),
            uncharted=len(sites) - len(charted),
            error_chart=charts.error_chart(rounds, sites) if rounds else "",
            weight_chart=charts.weight_chart(rounds, charted) if rounds else "",
            timeline=charts.timeline_chart(timed, charted) if timed else "",
            previews={site: charts.preview_chart(previews[site]) for site in list(previews)[:_MOST_PREVIEWS]},
            blocks=[
                (block, datetime.fromtimestamp(block.milliseconds / 1000, UTC), len(signed), len(charter.members))
                for block, signed, charter in blocks
            ],
        )
    )


def _grouped(round: RoundSummary) -> list[tuple[list[str], str, str]]:
    """Sites, with the share and the reason that they have in common. The least trusted come first."""
    groups: dict[tuple[str, str], list[str]] = {}
    for site in sorted(round.reasons, key=round.weights.__getitem__):
        groups.setdefault((f"{round.weights[site]:.1%}", round.reasons[site]), []).append(site)
    return [(sites, share, reason) for (share, reason), sites in groups.items()]


def _notes(rounds: list[RoundSummary]) -> list[tuple[str, str]]:
    """What is on record, and in which rounds."""
    found: dict[str, list[int]] = {}
    for round in rounds:
        said = [f"{site}: {note}" for site, note in round.notes.items()]
        for note in [f"{round.verdict.title()}: {round.reason}"] * bool(round.reason) + said:
            found.setdefault(note, []).append(round.round)
    return [(note, _ranges(numbers)) for note, numbers in found.items()]


def _ranges(numbers: list[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda each: each[1] - each[0])]
    return f"round{'s' * (len(numbers) > 1)} " + listed(f"{run[0]}{f' to {run[-1]}' * (len(run) > 1)}" for run in runs)
