"""`report`: a finished run's answers, and at a site the comparison with training alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..audit import audit
from ..crypto import identity
from ..proto.config import SERVER, Config, SiteConfig
from ..proto.errors import BractError
from ..proto.files import PREVIEW, PathLike
from ..proto.preview import Preview
from ..report.answers import Answer, answers
from ..report.folder import REPORT, SUMMARY, publish, read_each, stored_summary, write
from ..report.summary import summarise, summarise_round
from ..tasks import own_options
from .baselines import run_baselines


def report(
    run: PathLike, *, data: PathLike | None = None, settings: Mapping[str, Any] | None = None, device: str = "auto"
) -> list[Answer]:
    """Audit the folder of a simulation, a hub or a site, and draw its page if it has none.

    With a site's `data`, and the `settings` that it is read by, also train on that alone, and redraw the page.
    """
    audited, folder = audit(run), Path(run) if Path(run).is_dir() else Path(run).parent
    charter = audited.log.charter
    if charter.terms.market:
        raise BractError(f"{folder} is of a data market.", f"Each purchase's folder has its own {REPORT}.")
    keeper = identity.Identity.read(folder).name if (folder / identity.FILE).exists() else None
    site = keeper if keeper in charter.members else None
    if data and not site:
        raise BractError(f"{folder} is not a site's folder.", "For a simulation, run it with --baselines.")
    copy = folder / SERVER if (folder / SERVER).is_dir() else folder
    summary = stored_summary(folder) or publish(copy, out=folder, site=site)
    rounds = [summarise_round(round, audited.reasons) for round in audited.log.transcript.closed]
    if (summary.fingerprint, summary.metrics) != (charter.run, summarise(audited.log, rounds, {}, {}, {}).metrics):
        raise BractError(f"{folder / SUMMARY} does not agree with the ledger beside it.", "Move it away.")
    if data and site:
        own = SiteConfig(data=Path(data).absolute(), device=device, **own_options(charter.terms.task, settings or {}))
        alone = run_baselines(Config.model_construct(**dict(charter.terms), sites={site: own}), Path.cwd())
        summary = summary.model_copy(update={"baselines": alone})
    if data or not (folder / REPORT).exists():
        previews = read_each(Preview, PREVIEW, {site: folder} if site else {})
        write(folder, audited.log, summary, rounds, previews, str(audited))
    return answers(summary, rounds, str(audited))
