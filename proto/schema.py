"""Validation at the boundary: raw tables become frozen types, or an error that names the key."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from .errors import BractError

Text = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
"""One line that is safe to show on a terminal."""
Tally = Annotated[int, Field(ge=0, lt=2**63)]


class Frozen(BaseModel):
    """An immutable value with no unknown fields and no NaN."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, ser_json_bytes="hex", val_json_bytes="hex"
    )


class _UnknownKey(ValueError):
    def __init__(self, key: str, known: Iterable[str]) -> None:
        super().__init__(f"unknown key {key!r}. {suggest(key, known)}")
        self.key = key


class Options(Frozen):
    """A table of the configuration file."""

    surveyed: ClassVar[tuple[str, ...]] = ()
    """The options that a simulation, if they are unset, takes from its sites' data."""

    width_option: ClassVar[str | None] = None
    """The option by which sites differ in their hidden units, if they may. The federation's is the model's width."""

    def require_surveyed(self) -> None:
        """Raise `BractError` if it lacks what only a simulation can find out."""

    @model_validator(mode="before")
    @classmethod
    def _know_every_key(cls, table: Any) -> Any:
        if isinstance(table, Mapping) and cls.model_config["extra"] == "forbid":
            for key in table:
                if key not in cls.model_fields:
                    raise _UnknownKey(str(key), cls.model_fields)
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
    folded = {name.lower(): name for name in names}
    if near := get_close_matches(word.lower(), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "Remove it."


def validate(model: type[Model], table: Mapping[str, Any], *, where: str = "") -> Model:
    """Parse `table`, which stands under the key `where` of the configuration."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        keys, reason = explain(error, where)
        key = ".".join(str(part) for part in keys[: len(keys) - isinstance(_cause(error), _UnknownKey)])
        raise BractError(f"Wrong configuration{f' at {key}' if key else ''}: {reason}") from None


def explain(error: ValidationError, where: str = "") -> tuple[list[str | int], str]:
    """The keys that lead to the first problem, and what it is."""
    problem = error.errors()[0]
    keys = [part for part in (where, *problem["loc"]) if part not in ("", "[key]")]
    if isinstance(cause := _cause(error), _UnknownKey):
        return [*keys, cause.key], str(cause)
    if problem["type"] == "value_error":
        return keys, str(cause)
    if problem["type"] == "model_type" and keys[1:] and keys[0] != "sites":
        return keys, "it should be a table."
    if problem["type"] == "model_type":
        example = ".".join(map(str, [*keys, "data" if keys[:1] in (["sites"], ["split"]) else "name"]))
        return keys, f"it should be a table. Set one of its keys, such as {example}."
    if problem["type"] == "missing":
        return keys, "this key is missing. Add it."
    return keys, f"{problem['msg'].replace('Input should', 'it should')}, not {problem['input']!r:.60}."


def _cause(error: ValidationError) -> object:
    return error.errors()[0].get("ctx", {}).get("error")
