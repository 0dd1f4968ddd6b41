"""Where in a TOML file a key stands, which `tomllib` does not say."""

import tomllib
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

Keys = Sequence[str | int]
_LONGEST_VALUE = 200
"""In lines."""


def line_of(text: str, keys: Keys) -> int:
    """The line on which the statement begins that gives `keys`, or as many of them as the text has."""
    lines = text.split("\n")

    def parsed(count: int) -> tuple[int, Any]:
        """The whole statements within the first lines, and how many lines they take."""
        for end in range(count, max(0, count - _LONGEST_VALUE), -1):
            try:
                return end, tomllib.loads("\n".join(lines[:end]) + "\n")
            except tomllib.TOMLDecodeError:
                continue
        return 0, {}

    whole = _depth(tomllib.loads(text), keys)
    last = bisect_left(range(len(lines)), whole, lo=1, key=lambda count: _depth(parsed(count)[1], keys))
    return parsed(last - 1)[0] + 1


def _depth(value: Any, keys: Keys) -> int:
    """How many of `keys` lead into `value`."""
    for depth, key in enumerate(keys):
        if key not in (range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()):
            return depth
        value = value[key]
    return len(keys)
