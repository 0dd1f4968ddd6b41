"""Running a site from its folder."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..clients import acceptance
from ..proto.charter import Charter
from ..proto.config import SiteConfig
from ..proto.errors import BractError
from ..proto.files import PathLike
from ..report.summary import Summary
from ..tasks import TASKS, own_options
from .agreement import Confirm, agreed
from .folders import ENROLL, occupied

if TYPE_CHECKING:
    from ..clients.learner import Learner
    from ..clients.site import Site

_logger = logging.getLogger(__name__)


def run_client(
    folder: PathLike,
    *,
    data: PathLike,
    charter: PathLike | None = None,
    accept: str | None = None,
    reference: PathLike | None = None,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
    confirm: Confirm | None = None,
) -> Summary:
    """Take part in the run, or the rest of it, and leave the model and this site's report in `folder`.

    A charter needs `accept` or `confirm` the first time only, and without `charter` the last accepted one counts.
    `settings` say how the site's file is read, such as `{"value": "load_mw"}`. `reference` is public data, on which
    an asynchronous strategy's reputation compares models.
    """
    with opened_site(Path(folder), data, charter, accept, reference, device, settings or {}, confirm) as site:
        from ..clients.line import attend
        from ..report.folder import publish
        from ..report.live import reporting

        with reporting(Path(folder), out=Path(folder)):
            attend(site)
        return publish(Path(folder), out=Path(folder), site=site.identity.name)


@contextmanager
def opened_site(
    folder: Path,
    data: PathLike,
    charter: PathLike | None,
    accept: str | None,
    reference: PathLike | None,
    device: str,
    settings: Mapping[str, Any],
    confirm: Confirm | None = None,
) -> Iterator["Site"]:
    with occupied(folder, remedy=ENROLL) as identity:
        given = agreed(folder, identity, charter, accept, confirm)
        if given.terms.market:
            raise BractError("The charter is for a data market.", "Run `bract market offer` or `bract market buy`.")

        # Importing torch takes seconds, so it waits until all else is in order.
        from ..clients.archive import Archive
        from ..clients.site import Site

        public = Path(reference).expanduser() if reference else None
        learner = _learner(identity.name, given, Path(data).expanduser(), public, device, settings)
        site = Site(folder, Archive(folder, given), learner)
        acceptance.accept(folder, given)
        yield site


def _learner(
    name: str, charter: Charter, data: Path, reference: Path | None, device: str, settings: Mapping[str, Any]
) -> "Learner":
    from ..clients.conduct import Conduct
    from ..clients.learner import Learner

    allowed, own = TASKS.find(charter.terms.task.name).site_options, own_options(charter.terms.task, settings)
    try:
        learner = Learner(
            name, charter.terms, SiteConfig(data=data, reference=reference, device=device, **own), Conduct()
        )
    except BractError as error:
        if not (named := re.findall(r"\btask\.(\w+)", error.remedy)):
            raise
        how = f"A site does that with --set {named[0]}=VALUE." if named[0] in allowed else "Those are the hub's to set."
        raise BractError(error.cause, f"{error.remedy} {how}") from None
    if str(learner.cleaning):
        _logger.warning("Cleaning %s.", learner.cleaning)
    return learner
