"""Validation at the boundary: raw tables become frozen types, or an error that names the key."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from .errors import BractError


class Frozen(BaseModel):
    """An immutable value with no unknown fields and no NaN."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, ser_json_bytes="hex", val_json_bytes="hex"
    )


class Options(Frozen):
    """A table of the configuration file."""

    @model_validator(mode="before")
    @classmethod
    def _know_every_key(cls, table: Any) -> Any:
        if isinstance(table, Mapping) and cls.model_config["extra"] == "forbid":
            for key in table:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return table


Model = TypeVar("Model", bound=BaseModel)


def parse_document(model: type[Model], text: str, *, source: object, kind: str, remedy: str) -> Model:
    """Parse one of Bract's own JSON files, which has a `format`."""
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"] == ("format",) and type(problem["input"]) is int:
            raise BractError(
                f"{source} has format {problem['input']}; this release reads {model.model_fields['format'].default}.",
                "Upgrade Bract.",
            ) from None
        key = ".".join(map(str, problem["loc"]))
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        raise BractError(f"{source} is not {kind}: {f'at {key!r:.80}, ' if key else ''}{reason}.", remedy) from None


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for a misspelt name."""
    names = sorted(known)
    if near := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {near[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "Remove it."


def validate(model: type[Model], table: Mapping[str, Any], *, where: str = "") -> Model:
    """Parse `table`, which stands under the key `where` of the configuration."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in (where, *problem["loc"]) if part not in ("", "[key]"))
        if problem["type"] == "value_error":
            reason = str(problem["ctx"]["error"])
        elif problem["type"] == "model_type":
            reason = f"it should be a table. Set one of its keys, such as {key}.{'data' if '.' in key else 'name'}."
        elif problem["type"] == "missing":
            reason = "this key is missing. Add it."
        else:
            reason = f"{problem['msg'].replace('Input should', 'it should')}, not {problem['input']!r:.60}."
        raise BractError(f"Wrong configuration{f' at {key}' if key else ''}: {reason}") from None
