"""Writing a run's summary, rounds and page into a folder."""

import logging
from collections.abc import Mapping
from pathlib import Path

from ..audit import audit
from ..ledger.log import Log
from ..proto import files
from ..proto.cleaning import Cleaning
from ..proto.confusion import Confusion
from ..proto.preview import Preview
from ..proto.schema import Model, parse_document
from ..proto.text import read_text
from .summary import RoundSummary, Summary, summarise, summarise_round

ROUNDS, SUMMARY, REPORT = "rounds.jsonl", "summary.json", "report.html"
_logger = logging.getLogger(__name__)


def read_each(kind: type[Model], name: str, site_folders: Mapping[str, Path]) -> dict[str, Model]:
    """The file of that name, from each site that has one."""
    paths = {site: folder / name for site, folder in site_folders.items()}
    return {site: kind.model_validate_json(path.read_bytes()) for site, path in paths.items() if path.exists()}


def stored_summary(folder: Path) -> Summary | None:
    if not (path := folder / SUMMARY).exists():
        return None
    text = read_text(path, limit=2**28)
    return parse_document(Summary, text, source=path, kind="a run's summary", remedy="Remove it.")


def write(
    out: Path, log: Log, summary: Summary, rounds: list[RoundSummary], previews: dict[str, Preview], audited: str
) -> None:
    """The summary comes last, so it marks a whole folder."""
    from .page import render  # matplotlib is slow to import, and a failed start needs none

    files.write(out / ROUNDS, "".join(f"{round.model_dump_json()}\n" for round in rounds).encode())
    files.write(out / REPORT, render(log, summary, rounds, previews, audited).encode())
    files.write(out / SUMMARY, f"{summary.model_dump_json(indent=2)}\n".encode())


def publish(own: Path, *, out: Path, site: str | None = None) -> Summary:
    """Audit a party's own copy of an ended run, and report on it. Only a site's own report plots its data."""
    audited = audit(own)
    rounds = [summarise_round(round, audited.reasons) for round in audited.log.transcript.closed]
    folders = {site: own} if site else {}
    at_sites = read_each(Cleaning, files.CLEANING, folders), read_each(Confusion, files.CONFUSION, folders)
    summary = summarise(audited.log, rounds, {}, *at_sites)
    if kept := stored_summary(out):  # `bract report` may have added a site's baseline
        summary = summary.model_copy(update={"baselines": kept.baselines})
    write(out, audited.log, summary, rounds, read_each(Preview, files.PREVIEW, folders), str(audited))
    why = f", since its rounds kept being {rounds[-1].verdict}: {rounds[-1].reason}" * (summary.status == "stopped")
    if summary.gate:
        _logger.info("%s", summary.gate_verdict)
    _logger.info("The run has %s after %d rounds%s. Report: %s", summary.status, summary.rounds, why, out / REPORT)
    return summary
