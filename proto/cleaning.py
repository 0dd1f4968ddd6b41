"""What cleaning did to a site's data. It stays at the site."""

from typing import Literal

from pydantic import Field

from .errors import listed
from .schema import Frozen


class Cleaning(Frozen):
    format: Literal[1] = 1
    unreadable: list[str] = Field(default_factory=list)
    """The name of each file or example that was skipped for that."""
    screened: int = 0
    """Examples or readings that broke a rule, and were dropped."""
    imputed: int = 0
    """Missing values that were filled in."""
    duplicates: int = 0
    """Repeats that were dropped."""
    conflicts: int = 0
    """Inputs that come with more than one target. They are kept."""
    small: bool = False
    """Whether the training data is so small that the task regularises harder."""

    def __str__(self) -> str:
        """Empty if there is nothing to say."""
        names = listed(repr(name) for name in self.unreadable)
        findings = [
            (self.unreadable, f"skipped {len(self.unreadable):,} unreadable ({names})"),
            (self.screened, f"screened out {self.screened:,} by rule"),
            (self.imputed, f"filled in {self.imputed:,} missing"),
            (self.duplicates, f"dropped {self.duplicates:,} repeated"),
            (self.conflicts, f"kept {self.conflicts:,} with conflicting targets"),
            (self.small, "flagged the data as small"),
        ]
        return "; ".join(words for found, words in findings if found)
