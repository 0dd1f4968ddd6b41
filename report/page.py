"""`report.html`: one file that loads nothing else and runs no script."""

from datetime import UTC, datetime
from itertools import pairwise

from ..ledger.log import Log
from ..proto.preview import Preview
from . import charts
from .summary import RoundSummary, Summary
from .templates import TEMPLATES
from .timeline import spells

_MOST_PREVIEWS, _MOST_TIMED = 12, 40


def render(log: Log, summary: Summary, rounds: list[RoundSummary], previews: dict[str, Preview], audited: str) -> str:
    """The page. `audited` is the audit's finding in a sentence."""
    sites = list(summary.sites)
    timed = [spell for spell in spells(log) if spell.site in sites[:_MOST_TIMED]]
    return str(
        TEMPLATES.get_template("page.html").render(
            terms=log.charter.terms,
            summary=summary,
            rounds=rounds,
            audited=audited,
            most_shown=_MOST_PREVIEWS,
            reasons={round.round: _grouped(round) for round in rounds},
            code_changes=log.transcript.codes[1:],
            amendments=[
                (new.fingerprint, new.changes_from(old)) for old, new in pairwise(log.transcript.membership.charters)
            ],
            metrics=list(dict.fromkeys(name for site in summary.sites.values() for name in site.metrics)),
            error_chart=charts.error_chart(rounds, sites) if rounds else "",
            weight_chart=charts.weight_chart(rounds, sites) if rounds else "",
            timeline=charts.timeline_chart(timed, sites[:_MOST_TIMED]) if timed else "",
            previews={site: charts.preview_chart(previews[site]) for site in list(previews)[:_MOST_PREVIEWS]},
            blocks=[
                (
                    checkpoint,
                    datetime.fromtimestamp(checkpoint.milliseconds / 1000, UTC),
                    f"{len(cosigned)} of {len(charter.members)}",
                )
                for checkpoint, cosigned, charter in zip(log.checkpoints, log.cosignatures, log.witnesses, strict=False)
            ],
        )
    )


def _grouped(round: RoundSummary) -> list[tuple[list[str], str, str]]:
    """Sites, with the share and the reason that they have in common. The least trusted come first."""
    groups: dict[tuple[str, str], list[str]] = {}
    for site in sorted(round.reasons, key=round.weights.__getitem__):
        groups.setdefault((f"{round.weights[site]:.1%}", round.reasons[site]), []).append(site)
    return [(sites, share, reason) for (share, reason), sites in groups.items()]
