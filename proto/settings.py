"""Reading `federation.toml`, and the changes that `--set` makes to it."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .config import Config, Split, Terms
from .errors import BractError
from .schema import validate
from .text import read_text

ARENA = "arena"
"""The table that only `bract arena` reads."""


def _read_table(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path, limit=2**20), path)


def parse_toml(text: str, source: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BractError(
            f"{source} is not valid TOML: {error}.",
            "Correct that line. Text, and a key with a space, need straight quotes; a table gives a key once.",
        ) from None


def load_terms(path: Path) -> Terms:
    """Read a configuration for real sites. The tables that are a simulation's do not count."""
    simulated = ("sites", "split", "reference", ARENA)
    return validate(Terms, {key: value for key, value in _read_table(path).items() if key not in simulated})


def load_table(path: Path, settings: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return changed(_read_table(path), settings)


def changed(table: dict[str, Any], settings: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """`table`, changed in place by dotted keys."""
    for key, value in settings:
        *parents, last = key.split(".")
        inner = table
        for parent in parents:
            inner = inner.setdefault(parent, {})
            if not isinstance(inner, dict):
                raise BractError(f"Cannot set {key}: {parent} is a value, not a table.", f"Set {parent} itself.")
        inner[last] = value
    return table


def load_config(path: Path, settings: Iterable[tuple[str, Any]] = ()) -> Config:
    return config_of(load_table(path, settings), path.absolute().parent)


def config_of(table: dict[str, Any], folder: Path) -> Config:
    """A simulation's configuration, with its paths resolved against `folder`."""
    table.pop(ARENA, None)
    if isinstance(table.get("split"), dict) and isinstance(given := table.get("sites", {}), dict):
        split = validate(Split, table["split"], where="split")
        sites: dict[str, Any] = {name: {} for name in split.names}
        table["sites"] = {
            name: own | {"data": split.data} if isinstance(own, dict) else own for name, own in (sites | given).items()
        }
    config = validate(Config, table)
    sites = {
        name: site.model_copy(
            update={
                "data": folder / site.data.expanduser(),
                "reference": (public := site.reference or config.reference) and folder / public.expanduser(),
                "attack": str(folder / site.attack) if site.attack and ".py:" in site.attack else site.attack,
            }
        )
        for name, site in config.sites.items()
    }
    return config.model_copy(update={"sites": sites})


def parse_settings(texts: Iterable[str] | None) -> dict[str, Any]:
    return dict(map(parse_setting, texts or ()))


def parse_setting(text: str) -> tuple[str, Any]:
    """Read `KEY=VALUE`. The value is TOML, or else plain text, so that the shell needs no extra quotes."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise BractError(f"Cannot read the setting {text!r}.", "Write KEY=VALUE, such as rounds=5.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return key, value
