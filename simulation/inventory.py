"""What `bract list` shows."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from ..proto.errors import BractError
from ..proto.plugins import Catalogue
from ..strategies import STRATEGIES
from ..tasks import TASKS, options_of
from ..tasks.forecast.options import spelt
from .attacks import ATTACKS, Collusion
from .rivals import RIVALS


@dataclass(frozen=True)
class Item:
    name: str
    summary: str
    options: list[str] = field(default_factory=list)


def inventory() -> dict[str, list[Item]]:
    """By heading. A plug-in that does not load is listed with the reason."""
    return {
        "Strategies": _items(STRATEGIES, STRATEGIES.find),
        "Tasks": _items(TASKS, options_of),
        "Attacks": _items(ATTACKS, ATTACKS.find),
        "Rivals, in the arena only": [Item(name, choose(3, 1)["name"]) for name, choose in RIVALS.items()],
    }


def _items(catalogue: Catalogue[Any], find: Callable[[str], type]) -> list[Item]:
    items = [_item(name, find(name)) for name in catalogue.built_in]
    for name, point in sorted(catalogue.installed().items()):
        try:
            items.append(_item(name, find(name), f" From {point.dist.name}." if point.dist else ""))
        except BractError as error:
            items.append(Item(name, f"Broken: {error.cause}"))
    return items


def _item(name: str, kind: type, origin: str = "") -> Item:
    summary = inspect.cleandoc(kind.__doc__ or "").partition("\n")[0] + " Arena only." * issubclass(kind, Collusion)
    fields = kind.model_fields if issubclass(kind, BaseModel) else {}
    return Item(name, (summary + origin).strip(), [_option(key, info) for key, info in fields.items()])


def _option(key: str, info: FieldInfo) -> str:
    default = None if info.is_required() else info.get_default(call_default_factory=True, validated_data={})
    if isinstance(default, timedelta):
        default = spelt(default)
    value = (
        "(required)"
        if info.is_required()
        else "(unset)"
        if default is None
        else f"= {to_json(default, serialize_unknown=True).decode()}"
    )
    return f"{key} {value}  {info.description or ''}".rstrip()
