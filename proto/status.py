"""What `bract status` shows. It is the server's word, and proves nothing."""

from .config import SiteName
from .schema import Frozen, Text


class SiteStatus(Frozen):
    connected: bool
    note: Text


class Status(Frozen):
    round: int
    """The last to have opened."""
    rounds: int
    doing: Text
    """The step that is due and what it waits for, or how the run ended."""
    sites: dict[SiteName, SiteStatus]
    amendment: Text
    """What is proposed, and who has approved it. Empty if nothing is."""
