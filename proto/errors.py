"""The one error type that users see."""

from collections.abc import Iterable


class BractError(Exception):
    """A failure that the user can act on. The terminal shows it without a traceback."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


class Refused(BractError):
    """Another party sent something that breaks the protocol."""


class Unsupported(BractError):
    """A simulation asks of a task what makes no sense for it."""


def needs_own_engine(strategy: str) -> BractError:
    return BractError(
        f"Under strategy {strategy!r} sites train between messages, and Flower's engines keep no process for that.",
        "Choose a strategy that is not asynchronous, or run on Bract's own engine.",
    )


def listed(names: Iterable[str], most: int = 8) -> str:
    """Names for a sentence, however many there are."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def printable(text: str, most: int | None = 600) -> str:
    """Another party's words, made safe for one line of a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text[:most])
